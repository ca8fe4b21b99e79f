package redisstore

import (
	"context"
	"crypto/rand"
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
	combiner      combiner
	proof         proof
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
