package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

const pingKey = "dsync.ping"

// A Store opens sessions on one deployment of Redis.
type Store struct {
	source   Source
	Replicas int           // how many must acknowledge each write that a caller relies on
	waits    chan struct{} // has an element for each connection that is in WAIT
}

// NewStore returns a Store whose sessions connect through source.
func NewStore(source Source) Store {
	return Store{source: source, waits: make(chan struct{}, maxWaits)}
}

// Redis has no sessions. A session is only a name, and each claim has its own
// expiry time.
type session struct {
	*Store
	conn          *Conn
	cfg           backend.Config
	queues, cells Names
	id            string
	ttl           string // in ms
	mutexText     string // the encoding of a mutex's claim
	inbox         inbox
}

// Open implements [backend.Backend].
func (st *Store) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	conn, err := st.source.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := &session{
		Store: st, conn: conn, cfg: cfg, id: rand.Text()[:20], queues: NewNames(cfg.Namespace, "q"), cells: NewNames(cfg.Namespace, "c"),
		ttl:   strconv.FormatInt(cfg.TTL.Milliseconds()+1, 10), // the scripts round the time down
		inbox: inbox{conn: conn, life: backendkit.NewLife(context.Background()), tickets: make(map[uint64]*ticket), subs: make(map[string]*subscription)},
	}
	s.mutexText = s.encode(backend.Claim{Weight: 1, Limit: 1})
	_, err = s.Queue(ctx, pingKey) // also checks the right to run scripts
	if err == nil && conn.cluster && st.Replicas > 0 {
		_, err = conn.primaries(ctx) // for renewAll
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	s.inbox.sweep(s.cfg.TTL)
	s.conn.Check(s.cfg.TTL)
	if len(claims) == 0 {
		// The engine takes its measure of the round trip from renewals. On a cluster,
		// the one shard that is asked does not speak for the others.
		if _, err := s.Queue(ctx, pingKey); err != nil && !s.conn.cluster {
			return backend.Renewal{}, err
		}
	}
	byKey := make(map[string][]backend.Ref, len(claims))
	for _, ref := range claims {
		byKey[ref.Key] = append(byKey[ref.Key], ref)
	}
	runs, asked := make([]Run, 0, len(byKey)), make([][]backend.Ref, 0, len(byKey))
	for key, refs := range byKey {
		args := append(make([]string, 0, 1+len(refs)), s.ttl)
		for _, ref := range refs {
			args = append(args, s.field(ref.ID))
		}
		runs, asked = append(runs, Run{Key: s.queues.Of(key), Args: args}), append(asked, refs)
	}
	if err := s.renewAll(ctx, runs); err != nil {
		return backend.Renewal{}, err
	}

	renewal := backend.Renewal{TTL: s.cfg.TTL, Live: make([]backend.Ref, 0, len(claims))}
	for i, r := range runs {
		seqs := r.Reply.Items
		switch {
		case r.Err == nil && len(seqs) == len(asked[i]):
			for j, ref := range asked[i] {
				if ref.Seq = seqs[j].Int; ref.Seq != 0 {
					renewal.Live = append(renewal.Live, ref)
				}
			}
		case r.Err != nil && !s.conn.cluster && (!backend.IsPermanent(r.Err) || errors.Is(r.Err, errLogin)):
			return backend.Renewal{}, r.Err
		default: // a problem with one shard or key must not end the other leases
			renewal.Unsure = append(renewal.Unsure, asked[i]...)
		}
	}
	return renewal, nil
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	defer s.inbox.leave(s.inbox.listen(s.queues.Of(key), false, &changed), &changed)
	changed()
	<-ctx.Done()
	return ctx.Err()
}

func (s *session) Revoke(context.Context) error { return nil }

func (s *session) Close() {
	s.inbox.close()
	s.source.Disconnect(s.conn)
}
