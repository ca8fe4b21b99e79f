package memory

import (
	"context"
	"time"

	"github.com/dsync-go/dsync/backend"
)

type cell struct {
	value string
	drop  *time.Timer // nil if it is kept for good
}

func (s *session) Load(_ context.Context, key string) (backend.Cell, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	found := backend.Cell{Now: time.Now()}
	if c := s.store.cells[s.name(key)]; c != nil {
		found.Value = c.value
	}
	return found, nil
}

func (s *session) Swap(_ context.Context, key, from, to string, keep time.Duration) error {
	b, n := s.store, s.name(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.cells[n]
	if old == nil && from != "" || old != nil && old.value != from {
		return backend.ErrConflict
	}
	if old != nil && old.drop != nil {
		old.drop.Stop()
	}
	if delete(b.cells, n); to == "" {
		return nil
	}
	c := &cell{value: to}
	if b.cells[n] = c; keep > 0 {
		c.drop = time.AfterFunc(keep, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.cells[n] == c {
				delete(b.cells, n)
			}
		})
	}
	return nil
}
