// Package dsynctest is a store for unit tests of code that uses dsync. It is in
// memory, takes any number of clients, and fails on demand. It works inside
// [testing/synctest], where waiting out a TTL takes no time.
package dsynctest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

// A Store is one test's store. It is safe for concurrent use.
type Store struct {
	t      testing.TB
	memory *memory.Backend

	mu     sync.Mutex // guards the rest, and the links
	links  []*link
	uptime context.Context // ended while the store is down
	crash  context.CancelFunc
}

// NewStore returns an empty store that is up.
func NewStore(t testing.TB) *Store {
	s := &Store{t: t, memory: memory.New()}
	s.uptime, s.crash = context.WithCancel(context.Background())
	return s
}

// Client returns a new client of s, which stands for a process of its own. It
// logs nothing unless opts say so, and is closed when the test ends.
func (s *Store) Client(opts ...dsync.ClientOption) *dsync.Client {
	s.t.Helper()
	l := &link{store: s}
	c, err := dsync.NewClient(l, append([]dsync.ClientOption{dsync.WithLogger(zap.NewNop())}, opts...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.mu.Lock()
	s.links = append(s.links, l)
	s.mu.Unlock()
	s.t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = c.Shutdown(ended) // a test may end with leases held
	})
	return c
}

// Lose makes every lease on key be lost, and reports whether there was any. When
// it returns, their contexts have ended and the key is free for the next waiter.
func (s *Store) Lose(key string) bool { return s.lose(key, 0) }

// LoseLease is like Lose, for one lease.
func (s *Store) LoseLease(l *dsync.Lease) bool { return s.lose(l.Key(), l.Token()) }

func (s *Store) lose(key string, t dsync.Token) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// All are told before any is evicted, or a successor would be among them.
	victims := make([][]int64, len(s.links))
	for i, l := range s.links {
		victims[i] = l.lose(key, int64(t))
	}
	for i, l := range s.links {
		for _, seq := range victims[i] {
			_ = l.session.Evict(context.Background(), key, seq) // its holder may have released it by now
		}
	}
	return slices.ContainsFunc(victims, func(seqs []int64) bool { return len(seqs) > 0 })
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
