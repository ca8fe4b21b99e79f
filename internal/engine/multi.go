package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
)

// DoAll acquires r on each of the keys in order, calls f with the leases, and
// releases them. If a lease ends before all are held, it starts again.
func (e *Engine) DoAll(ctx context.Context, r Request, keys []string, f func(context.Context, []*Lease) error) error {
	for {
		if again, err := e.tryAll(ctx, r, keys, f); !again {
			return err
		}
	}
}

// tryAll is called without the mutex.
func (e *Engine) tryAll(ctx context.Context, r Request, keys []string, f func(context.Context, []*Lease) error) (again bool, err error) {
	waiting, cancel := Bind(ctx)
	defer cancel(nil)
	var leases []*Lease
	called := false
	defer func() {
		if called {
			err = JoinErrors(err, finishAll(leases))
		} else {
			e.ReleaseUnused(ctx, leases...)
		}
	}()

	maxHold := r.MaxHold
	r.MaxHold = 0     // it starts once all the keys are held
	values := waiting // each lease adds the values of its hook
	for _, r.Key = range keys {
		l, err := e.Acquire(values, r)
		if err != nil && ctx.Err() != nil {
			return false, JoinErrors(err, ctx.Err()) // err alone may come from a lost lease
		}
		if err != nil {
			return waiting.Err() != nil, err
		}
		leases, values = append(leases, l), l.values
		l.bind(work{waiting, cancel})
	}
	working, stop := Bind(values, leases...)
	defer stop(ErrReleased)
	if slices.ContainsFunc(leases, func(l *Lease) bool { return l.Err() != nil }) {
		return true, nil
	}
	for _, l := range leases {
		l.LimitHold(maxHold)
	}
	called = true
	return false, f(working, leases)
}

// finishAll releases the leases side by side, so that an outage delays the
// caller only once.
func finishAll(leases []*Lease) error {
	fates := make([]error, len(leases))
	var releasing sync.WaitGroup
	for i, l := range leases {
		releasing.Go(func() { fates[i] = l.finish() })
	}
	releasing.Wait()
	if i := slices.IndexFunc(fates, func(fate error) bool { return errors.Is(fate, ErrLost) }); i >= 0 {
		return fates[i]
	}
	return cmp.Or(fates...)
}
