package memory

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

type session struct {
	store   *Backend
	cfg     backend.Config
	claims  map[uint64]*claim
	expires time.Time
	timer   *time.Timer // fires at expires
}

func (s *session) name(key string) name { return name{s.cfg.Namespace, key} }

// check ends the session if its time is up. The caller holds the store's mutex.
func (s *session) check() error {
	if time.Now().Before(s.expires) {
		return nil
	}
	for _, c := range s.claims {
		s.store.remove(c)
	}
	return backend.ErrExpired
}

func (s *session) Renew(context.Context, []backend.Ref) (backend.Renewal, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if err := s.check(); err != nil {
		return backend.Renewal{}, err
	}
	s.expires = time.Now().Add(s.cfg.TTL)
	s.timer.Reset(s.cfg.TTL)
	renewal := backend.Renewal{TTL: s.cfg.TTL}
	for _, c := range s.claims {
		renewal.Live = append(renewal.Live, c.Ref)
	}
	return renewal, nil
}

func (s *session) Enqueue(_ context.Context, want backend.Claim) (int64, bool, error) {
	b := s.store
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := s.check(); err != nil {
		return 0, false, err
	}
	if c := s.claims[want.ID]; c != nil {
		return c.Seq, c.granted, nil
	}
	b.lastSeq++
	want.Seq = b.lastSeq
	c := &claim{Ref: want.Ref, session: s, settled: make(chan struct{})}
	s.claims[c.ID] = c

	n := s.name(c.Key)
	q := b.queue(n)
	q.claims = append(q.claims, c)
	q.entries = append(q.entries, backend.Entry{
		Seq: c.Seq, Weight: want.Weight, Limit: want.Limit, Owner: s.cfg.Owner, Value: want.Value, Since: time.Now(),
	})
	b.changed(n, q)
	if want.Try && !c.granted {
		b.remove(c)
		return 0, false, backend.ErrBusy
	}
	return c.Seq, c.granted, nil
}

func (s *session) Wait(ctx context.Context, want backend.Claim) (int64, error) {
	for {
		s.store.mu.Lock()
		err := s.check()
		c := s.claims[want.ID]
		granted := c != nil && c.granted
		s.store.mu.Unlock()
		switch {
		case err != nil:
			return 0, err
		case c == nil:
			return 0, backend.ErrGone
		case granted:
			return c.Seq, nil
		}
		select {
		case <-c.settled:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// find returns one of the session's claims. The caller holds the store's mutex.
func (s *session) find(r backend.Ref) (*claim, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	if s.claims[r.ID] == nil {
		return nil, backend.ErrGone
	}
	return s.claims[r.ID], nil
}

func (s *session) Remove(_ context.Context, r backend.Ref) error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	c, err := s.find(r)
	if err == nil {
		s.store.remove(c)
	}
	return err
}

// Stamp implements [backend.Editor].
func (s *session) Stamp(_ context.Context, r backend.Ref) (string, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	c, err := s.find(r)
	if err != nil {
		return "", err
	}
	return strconv.Itoa(c.edits), nil
}

// SetValue implements [backend.Editor].
func (s *session) SetValue(_ context.Context, want backend.Claim, stamp string) error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	c, err := s.find(want.Ref)
	if err != nil {
		return err
	}
	if strconv.Itoa(c.edits) != stamp {
		return backend.ErrConflict
	}
	n := s.name(c.Key)
	q := s.store.queues[n]
	c.edits++
	q.entries[slices.Index(q.claims, c)].Value = want.Value
	s.store.changed(n, q)
	return nil
}

func (s *session) Evict(_ context.Context, key string, seq int64) error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if q := s.store.queues[s.name(key)]; q != nil {
		for _, c := range q.claims {
			if c.Seq == seq {
				s.store.remove(c)
				return nil
			}
		}
	}
	return backend.ErrGone
}

func (s *session) Queue(_ context.Context, key string) ([]backend.Entry, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	q := s.store.queues[s.name(key)]
	if q == nil {
		return nil, nil
	}
	entries := slices.Clone(q.entries)
	for i, c := range q.claims {
		entries[i].Expires = c.session.expires
	}
	return entries, nil
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	b, n := s.store, s.name(key)
	b.mu.Lock()
	q := b.queue(n)
	if q.watchers == nil {
		q.watchers = make(map[*func()]struct{})
	}
	q.watchers[&changed] = struct{}{}
	b.mu.Unlock()

	changed()
	<-ctx.Done()

	b.mu.Lock()
	defer b.mu.Unlock()
	delete(q.watchers, &changed)
	b.changed(n, q)
	return ctx.Err()
}

func (s *session) Keys(_ context.Context, prefix string) (keys []string, _ error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for n, q := range s.store.queues {
		if n.namespace == s.cfg.Namespace && strings.HasPrefix(n.key, prefix) && len(q.claims) > 0 {
			keys = append(keys, n.key)
		}
	}
	return keys, nil
}

func (s *session) Describe(context.Context) (backend.Info, error) {
	return backend.Info{
		Store:      "memory",
		Guarantees: []string{"Locks exclude only within this process, and end with it."},
	}, nil
}

func (s *session) Revoke(context.Context) error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.expires = time.Time{}
	s.timer.Stop()
	_ = s.check()
	return nil
}

func (s *session) Close() {}
