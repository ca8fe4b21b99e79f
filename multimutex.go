package dsync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A MultiMutex locks several keys together. It takes them in sorted order, so
// MultiMutexes never deadlock each other, and each key excludes its [Mutex].
//
// A MultiMutex must be made by [NewMultiMutex], and is safe for concurrent use.
type MultiMutex struct {
	target
	keys []string
}

// NewMultiMutex returns the MultiMutex for keys, which may repeat but not be
// empty. It does no I/O and there is nothing to close.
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
	for {
		if lapsed, err := m.attempt(ctx, &t, f); !lapsed {
			return err
		}
	}
}

// attempt reports whether a lease ended before all were held.
func (m *MultiMutex) attempt(ctx context.Context, t *target, f func(context.Context, map[string]*Lease) error) (lapsed bool, err error) {
	work, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var held []*Lease
	called := false
	defer func() {
		if !called {
			m.client.abandon(ctx, held...)
			return
		}
		fates := make([]error, len(held))
		var releasing sync.WaitGroup // together, so that an outage delays the return only once
		for i, l := range held {
			releasing.Go(func() { fates[i] = l.finish() })
		}
		releasing.Wait()
		err = joinErrors(err, cmp.Or(fates...))
	}()

	leases := make(map[string]*Lease, len(m.keys))
	for _, t.key = range m.keys {
		began := time.Now()
		l, err := t.acquire(work, exclusive)
		t.spend(began)
		if err != nil {
			if ctx.Err() != nil {
				return false, joinErrors(err, ctx.Err()) // work's own error may be that of a loss
			}
			return work.Err() != nil, err
		}
		l.bind(stop)
		held, leases[t.key] = append(held, l), l
	}
	if slices.ContainsFunc(held, func(l *Lease) bool { return l.Err() != nil }) {
		return true, nil
	}
	called = true
	return false, f(work, leases)
}
