package dsync

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/job"
)

// A Periodic is a [Once] for each period. When the schedulers of several replicas
// all start a job, only one of them runs it, however short it is. A Periodic does
// not schedule anything itself.
//
// Periods are aligned to the Unix epoch. They follow the store's clock, or on etcd,
// ZooKeeper and Kubernetes the caller's. Start a job a little after its period begins,
// in case the scheduler's clock is ahead.
//
// Periods do not follow the calendar. When the clocks go forward, two calls at the same
// local time on consecutive days are 23 hours apart. They can fall in one period of 24
// hours, and the second is then skipped. For a time of day, use a [Job].
//
// A Periodic must be made by [NewPeriodic], and is safe for concurrent use.
type Periodic struct {
	target
	every time.Duration
}

// NewPeriodic returns the Periodic for key, with periods of between a millisecond
// and ten years. It does no I/O and there is nothing to close.
func NewPeriodic(c *Client, key string, every time.Duration, opts ...Option) *Periodic {
	p := &Periodic{every: every}
	p.init(c, "periodic", key, opts)
	return p
}

// Do is [Once.Do] for the period in which it is called, and reports whether it called
// fn. Runs never overlap, even if they belong to different periods. Suppose that a
// call is made in period 1, and is still waiting when period 2 ends. It then runs the
// job for the current period instead.
func (p *Periodic) Do(ctx context.Context, fn func(context.Context, *Lease) error) (ran bool, err error) {
	if err := p.check(); err != nil {
		return false, err
	}
	if p.every < time.Millisecond || p.every > engine.MaxSpan {
		return false, fmt.Errorf("%w: key %.40q: the period is %v, and must be from 1ms to ten years", ErrInvalid, p.key, p.every)
	}
	return job.Periodic(ctx, p.client.engine, p.request(engine.Exclusive), p.every, work(fn))
}
