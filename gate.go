package dsync

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Gate guards a scarce service with two bounds across the whole fleet: how
// many calls are in flight, and how many start in a given time. It is a
// [Semaphore] and a [Limiter] on one key.
//
// A Gate must be made by [NewGate], and is safe for concurrent use.
type Gate struct {
	target
	size int64
	rate Rate
}

// NewGate returns the Gate for key, which admits size holders at once, at rate
// r. It does no I/O and there is nothing to close.
func NewGate(c *Client, key string, size int64, r Rate, opts ...Option) *Gate {
	g := &Gate{size: size, rate: r}
	g.init(c, "gate", key, opts)
	return g
}

// Acquire is [Mutex.Acquire] for a permit and then a slot of the rate.
// [WithMaxWait] bounds both waits together, and a refusal spends neither.
func (g *Gate) Acquire(ctx context.Context) (*Lease, error) { return g.enter(ctx, false) }

// TryAcquire is like Acquire, but never waits. It returns [ErrBusy] if no permit
// is free, and a [*RateError], which says when to retry, if no slot is.
func (g *Gate) TryAcquire(ctx context.Context) (*Lease, error) { return g.enter(ctx, true) }

// Do is [Mutex.Do] for the gate.
func (g *Gate) Do(ctx context.Context, fn func(context.Context, *Lease) error) error {
	l, err := g.Acquire(ctx)
	if err != nil {
		return err
	}
	return joinErrors(l.run(fn))
}

func (g *Gate) enter(ctx context.Context, try bool) (*Lease, error) {
	if err := g.checkRate(g.rate); err != nil {
		return nil, err
	}
	if g.size < 1 {
		return nil, fmt.Errorf("%w: key %q: the size is %d, and must be at least 1", ErrInvalid, g.key, g.size)
	}
	s := shape{weight: 1, limit: g.size, try: try}
	return g.observe(ctx, s, func() (*Lease, error) {
		for t := g.target; ; {
			l, again, err := g.pass(ctx, &t, s)
			if !again {
				again, err = t.outwait(ctx, err)
			}
			if !again {
				return l, err
			}
		}
	})
}

// pass reports whether the permit ended during the wait for a slot. The permit
// comes first because slots taken earlier would bunch up behind it.
func (g *Gate) pass(ctx context.Context, t *target, s shape) (_ *Lease, lapsed bool, _ error) {
	began := time.Now()
	l, err := t.obtain(ctx, s)
	if err != nil {
		return nil, false, err
	}
	t.spend(began)

	began = time.Now()
	holding, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	l.bind(stop)
	err = t.takeSlot(holding, g.rate, s.try)
	t.spend(began)
	if lapsed = errors.Is(l.Err(), ErrLost); err == nil && !lapsed {
		return l, false, nil
	}
	g.client.abandon(ctx, l)
	switch {
	case ctx.Err() != nil:
		return nil, false, joinErrors(err, ctx.Err())
	case g.client.closing.Err() != nil:
		return nil, false, keyError(ErrClosed, g.key, nil)
	}
	return nil, lapsed, err
}
