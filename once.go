package dsync

import (
	"context"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/job"
)

// A Once runs a job, such as a migration, until one run anywhere in the fleet
// has succeeded. It holds its key meanwhile, as a [Mutex] on that key would.
//
// A Once must be made by [NewOnce], and is safe for concurrent use.
type Once struct{ target }

// NewOnce returns the Once for key. It does no I/O and there is nothing to
// close. [WithRetention] limits how long it remembers a success.
func NewOnce(c *Client, key string, opts ...Option) *Once {
	o := new(Once)
	o.init(c, "once", key, opts)
	return o
}

// Do returns nil if a run has been recorded as successful. Otherwise it calls fn
// as [Mutex.Do] does, and records a success if fn returns nil. Other callers wait
// meanwhile. One of them takes over after an error or a crash, so fn must be
// idempotent.
//
// A success is recorded only while the lease is held. Do returns [ErrLost] if the
// lease was lost, and [ErrReleased] if fn released it.
func (o *Once) Do(ctx context.Context, fn func(context.Context, *Lease) error) error {
	if err := o.check(); err != nil {
		return err
	}
	if err := o.checkRetention(); err != nil {
		return err
	}
	return job.Once(ctx, o.client.engine, o.request(engine.Exclusive), o.retention, work(fn))
}

// Reset forgets a recorded success, so that the next Do runs. It does not affect
// a run under way. It returns [ErrUnavailable] if the store gives no answer
// within two seconds.
func (o *Once) Reset(ctx context.Context) error {
	if err := o.check(); err != nil {
		return err
	}
	return job.Reset(ctx, o.client.engine, o.key)
}

func work(fn func(context.Context, *Lease) error) job.Work {
	return func(ctx context.Context, l *engine.Lease) error { return fn(ctx, public(l)) }
}
