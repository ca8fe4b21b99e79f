// Package dsynctest is a store for unit tests of code that uses dsync. It is in
// memory, takes any number of clients, and fails on demand. It works inside
// [testing/synctest], where waiting out a TTL takes no time.
package dsynctest

import (
	"context"
	"errors"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/internal/engine"
)

// A Store is one test's store. It is safe for concurrent use.
type Store struct {
	t      testing.TB
	memory *memory.Backend

	mu      sync.Mutex               // guards the rest
	granted map[backend.Ref]*session // claims that their clients hold
	uptime  context.Context          // ended while the store is down
	crash   context.CancelFunc
}

// NewStore returns an empty store that is up.
func NewStore(t testing.TB) *Store {
	s := &Store{t: t, memory: memory.New(), granted: make(map[backend.Ref]*session)}
	s.uptime, s.crash = context.WithCancel(context.Background())
	return s
}

// Client returns a new client of s, which stands for a process of its own. It
// logs nothing unless opts say so, and is closed when the test ends.
func (s *Store) Client(opts ...dsync.ClientOption) *dsync.Client {
	s.t.Helper()
	c, err := dsync.NewClient(link{s}, append([]dsync.ClientOption{dsync.WithLogger(zap.NewNop())}, opts...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = c.Shutdown(ended) // a test may end with leases held
	})
	return c
}

// Lose ends every lease on key with [dsync.ErrLost], and reports whether there was
// any. When it returns, their contexts have ended and the key is free for the next
// waiter.
func (s *Store) Lose(key string) bool {
	return s.lose(func(r backend.Ref) bool { return r.Key == key })
}

// LoseLease is like Lose, for one lease.
func (s *Store) LoseLease(l *dsync.Lease) bool {
	// The claim of a released lease may have been handed on to another.
	return !errors.Is(l.Err(), dsync.ErrReleased) &&
		s.lose(func(r backend.Ref) bool { return r.Key == l.Key() && r.Seq == engine.Seq(int64(l.Token())) })
}

func (s *Store) lose(chosen func(backend.Ref) bool) (found bool) {
	// No grant reaches a client while the mutex is held, so a successor is safe.
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, holder := range s.granted {
		if chosen(r) {
			found = true
			delete(s.granted, r)
			holder.gone(r)
			_ = holder.Session.Evict(context.Background(), r.Key, r.Seq) // its holder may have released it by now
		}
	}
	return found
}

// Down makes every request fail from now on. As in a real outage, callers wait
// or get [dsync.ErrUnavailable], and leases are lost if it lasts most of a TTL.
func (s *Store) Down() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crash()
}

// Up undoes Down. The store has kept all that has not expired.
func (s *Store) Up() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uptime.Err() != nil {
		s.uptime, s.crash = context.WithCancel(context.Background())
	}
}
