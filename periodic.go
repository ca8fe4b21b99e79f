package dsync

import (
	"context"
	"fmt"
	"time"
)

// A Periodic is a [Once] for each period: of all the replicas whose scheduler
// starts a job, one runs it, however short it is. It does not schedule.
//
// Periods are aligned to the Unix epoch, by the store's clock, or on etcd and
// ZooKeeper by the caller's. A scheduler whose clock is ahead of that one calls
// too early if it fires on the very boundary, so leave a margin.
//
// A Periodic must be made by [NewPeriodic], and is safe for concurrent use.
type Periodic struct {
	target
	every time.Duration
}

// NewPeriodic returns the Periodic for key, with periods of from a millisecond
// to ten years. It does no I/O and there is nothing to close.
func NewPeriodic(c *Client, key string, every time.Duration, opts ...Option) *Periodic {
	p := &Periodic{every: every}
	p.init(c, "periodic", key, opts)
	return p
}

// Do is [Once.Do] for the period in which it is called, and reports whether it
// called fn. Runs never overlap, even if they are of different periods. A caller
// that has had to wait until the period after next stands for that one instead.
func (p *Periodic) Do(ctx context.Context, fn func(context.Context, *Lease) error) (ran bool, err error) {
	if p.every < time.Millisecond || p.every > maxSpan {
		return false, fmt.Errorf("%w: key %.40q: the period is %v, and must be from 1ms to ten years", ErrInvalid, p.key, p.every)
	}
	// The mark is the start of the last period that had a success.
	var start int64
	every := int64(p.every)
	return job{
		target: p.target, mark: cell("periodic:" + p.key), keep: 2*p.every + time.Minute,
		begin: func(r reading) {
			if r.now-start >= 2*every && (start == 0 || r.at < start) { // its mark may have been dropped by now
				start = r.now - r.now%every
			}
		},
		done: func(r reading) bool { return r.at >= start },
		next: func(reading) int64 { return start },
	}.do(ctx, fn)
}
