package dsync

import (
	"context"
	"fmt"
	"slices"

	"github.com/dsync-go/dsync/internal/engine"
)

// A MultiMutex locks several keys together. It takes them in sorted order, so
// MultiMutexes never deadlock each other, and it excludes a [Mutex] on any of its
// keys.
//
// A MultiMutex must be made by [NewMultiMutex], and is safe for concurrent use.
type MultiMutex struct {
	target
	keys []string
}

// NewMultiMutex returns the MultiMutex for one or more keys. It ignores repeats.
// It does no I/O and there is nothing to close.
func NewMultiMutex(c *Client, keys []string, opts ...Option) *MultiMutex {
	m := &MultiMutex{keys: slices.Compact(slices.Sorted(slices.Values(keys)))}
	m.init(c, "multimutex", "", opts)
	return m
}

// Do is [Mutex.Do] for all the keys. f gets the lease on each, and its context
// ends if any is lost. [WithMaxWait] bounds the waits for all keys together.
func (m *MultiMutex) Do(ctx context.Context, f func(context.Context, map[string]*Lease) error) error {
	if len(m.keys) == 0 {
		return fmt.Errorf("%w: a MultiMutex needs at least one key", ErrInvalid)
	}
	t := m.target
	for _, t.key = range m.keys {
		if err := t.check(); err != nil {
			return err
		}
	}
	return m.client.engine.DoAll(ctx, m.request(engine.Exclusive), m.keys, func(ctx context.Context, held []*engine.Lease) error {
		leases := make(map[string]*Lease, len(held))
		for _, l := range held {
			leases[l.Key()] = public(l)
		}
		return f(ctx, leases)
	})
}
