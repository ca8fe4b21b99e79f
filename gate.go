package dsync

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// A Gate guards a scarce service with two bounds across the whole fleet: how
// many calls are in flight, and how many start in a given time. It is a
// [Semaphore] and a [Limiter] on one key.
//
// A Gate must be made by [NewGate], and is safe for concurrent use.
type Gate struct {
	limiter Limiter
	size    int64
}

// NewGate returns the Gate for key, which admits size holders at once, at rate
// r. It does no I/O and there is nothing to close.
func NewGate(c *Client, key string, size int64, r Rate, opts ...Option) *Gate {
	g := &Gate{limiter: Limiter{rate: r}, size: size}
	g.limiter.init(c, "gate", key, opts)
	return g
}

// Spending returns a copy of g whose every acquire also spends n tokens of other,
// as [Limiter.Spending] describes. The permit comes first, and then the tokens.
//
//	gate.Spending(tokensPerMinute, 1200).Spending(requestsPerDay, 1).Do(ctx, fn)
func (g *Gate) Spending(other *Limiter, n int) *Gate {
	return &Gate{limiter: *g.limiter.Spending(other, n), size: g.size}
}

// Within returns a copy of g that waits for at most d, as if it had been made with
// [WithMaxWait]. If g already has a shorter limit, the copy keeps that.
func (g *Gate) Within(d time.Duration) *Gate {
	copied := *g
	if own := &copied.limiter; !own.impatient || d < own.maxWait {
		WithMaxWait(d)(&own.target)
	}
	return &copied
}

// Limiter returns the gate's own rate, with the gate's options but without the
// limiters that [Gate.Spending] has added. Use it to pause the gate, or to see what
// remains.
func (g *Gate) Limiter() *Limiter {
	l := &Limiter{target: g.limiter.target, rate: g.limiter.rate}
	l.primitive = "limiter"
	return l
}

// Acquire is [Mutex.Acquire] for a permit. It then waits for the rate. [WithMaxWait]
// limits the total of both waits. A call that is refused keeps no permit and spends no
// token.
func (g *Gate) Acquire(ctx context.Context) (*Lease, error) { return g.enter(ctx, false) }

// TryAcquire is like Acquire, but never waits. It returns [ErrBusy] if no permit
// is free, and a [*RateError] if the rate is used up.
func (g *Gate) TryAcquire(ctx context.Context) (*Lease, error) { return g.enter(ctx, true) }

// Do is [Mutex.Do] for the gate.
func (g *Gate) Do(ctx context.Context, fn func(context.Context, *Lease) error) error {
	l, err := g.Acquire(ctx)
	if err != nil {
		return err
	}
	return engine.JoinErrors(l.run(fn))
}

func (g *Gate) enter(ctx context.Context, try bool) (*Lease, error) {
	own := &g.limiter
	parts, err := own.parts(1)
	if err != nil {
		return nil, err
	}
	if g.size < 1 {
		return nil, fmt.Errorf("%w: key %q: the size is %d, and must be at least 1", ErrInvalid, own.key, g.size)
	}
	l, err := own.client.rates.Enter(ctx, own.request(engine.Shape{Weight: 1, Limit: g.size, Try: try}), parts)
	return public(l), err
}
