package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// Each candidate with a priority has a seat in a second group, whose value is the priority
// in decimal. Only the first in rank queues on the election's key, and the others stand by.
// So when a leader steps down, no standby is ahead of the candidate that displaced it.
//
// The key alone decides who leads. The group only says who should try.

// A candidate is one call of Campaign.
type candidate struct {
	engine   *engine.Engine
	request  engine.Request
	priority int
	seat     *Seat         // nil until it has been taken
	lease    *engine.Lease // nil unless it holds the key
	leads    bool          // the lease is the caller's
}

// Campaign acquires r once no candidate with a higher priority is left. It preempts the
// lease when one arrives.
func Campaign(ctx context.Context, e *engine.Engine, r engine.Request, priority int) (*engine.Lease, error) {
	r.Withheld, r.Began = true, time.Now()
	c := &candidate{engine: e, request: r, priority: priority}
	defer c.finish(ctx) // also if the caller's own code panics
	return e.Report(ctx, r, func() (*engine.Lease, error) {
		for !c.leads {
			if err := c.attempt(ctx); err != nil {
				return nil, err
			}
		}
		return c.lease, nil
	})
}

// attempt sets c.leads, unless the candidate was outranked on the way.
func (c *candidate) attempt(ctx context.Context) error {
	acquire := c.queue
	if c.request.Try {
		acquire = c.try
	}
	if err := acquire(ctx); err != nil || c.lease == nil {
		return err
	}
	// The view may be old. A caller that is outranked already must not start its work.
	members, err := engine.AskPatiently(ctx, c.engine, c.request, read(c.seat.key))
	if err == nil && !c.outranked(members) && c.lease.Deliver() == nil {
		c.lease.SetContext(ctx)
		c.leads = true
		return nil
	}
	c.release(ctx)
	if by := c.request.By; err == nil && (c.request.Try || !by.IsZero() && time.Until(by) <= 0) {
		return engine.KeyError(engine.ErrBusy, c.request.Key, nil)
	}
	if err == nil { // let the view catch up
		err = c.await(ctx, func(v View) bool { return !c.first(v) }, readPeriod)
	}
	return err
}

// release gives up the key, if the candidate holds it.
func (c *candidate) release(ctx context.Context) {
	if l := c.lease; l != nil {
		c.lease = nil
		c.engine.ReleaseUnused(ctx, l)
	}
}

// try takes the key before the seat, because a call that will not wait must displace nobody.
func (c *candidate) try(ctx context.Context) (err error) {
	if c.lease, err = c.engine.AcquireUnreported(ctx, c.request); err != nil {
		return err
	}
	return c.sit(ctx)
}

func (c *candidate) sit(ctx context.Context) (err error) {
	if c.seat == nil {
		c.seat, err = Take(ctx, c.engine, c.request, Derive("priority", c.request.Key, "candidates"), strconv.Itoa(c.priority))
	}
	if err != nil {
		return fmt.Errorf("%w (among the candidates for key %q)", err, c.request.Key)
	}
	return nil
}

// queue stands by until the candidate is first in rank, and then waits for the key for as
// long as it stays first. It gets no lease and no error if it does not.
func (c *candidate) queue(ctx context.Context) (err error) {
	if err := c.standBy(ctx); err != nil {
		return err
	}
	queued, withdraw, done := engine.Enclose(ctx)
	defer done()
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer withdraw(nil)
	watcher.Go(func() {
		_ = c.seat.Await(queued, func(v View) bool { return !c.first(v) }) // standBy reports a seat that has failed
		withdraw(nil)
	})
	c.lease, err = c.engine.AcquireUnreported(queued, c.request)
	if queued.Err() == nil || ctx.Err() != nil {
		return err
	}
	c.release(ctx)
	return nil
}

func (c *candidate) standBy(ctx context.Context) error {
	defer c.engine.ListWait(c.request)()
	if err := c.sit(ctx); err != nil {
		return err
	}
	return c.await(ctx, c.first, 0)
}

// await waits until ok accepts the view, or for atMost if that is not 0. It fails as an
// acquire does.
func (c *candidate) await(ctx context.Context, ok func(View) bool, atMost time.Duration) error {
	waiting, _, done := engine.Enclose(ctx) // a timeout ends its context on another goroutine
	defer done()
	key := c.request.Key
	if by := c.request.By; !by.IsZero() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadlineCause(waiting, by, engine.ErrBusy)
		defer cancel()
	}
	if atMost > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(waiting, atMost)
		defer cancel()
	}
	switch err := c.seat.Await(waiting, ok); {
	case err == nil:
		return nil
	case errors.Is(err, engine.ErrClosed):
		return engine.KeyError(engine.ErrClosed, key, nil)
	case ctx.Err() != nil:
		return engine.WaitError(key, ctx.Err(), c.engine.Trouble())
	case errors.Is(context.Cause(waiting), engine.ErrBusy):
		return engine.WaitError(key, engine.ErrBusy, c.engine.Trouble())
	case waiting.Err() != nil:
		return nil
	default:
		return err
	}
}

// finish leaves the group: now if the campaign has failed, and otherwise when the lease ends.
func (c *candidate) finish(ctx context.Context) {
	if !c.leads {
		if c.seat != nil {
			defer c.seat.Leave(ctx)
		}
		c.release(ctx)
		return
	}
	left, leading := make(chan struct{}), c.lease.Context()
	c.lease.ReleaseWith(left)
	guard := func() {
		defer close(left)
		if c.seat.Await(leading, func(v View) bool { return c.outranked(v.Members) }) == nil {
			c.lease.Preempt()
		}
		<-leading.Done()
		c.seat.Leave(c.engine.Life())
	}
	if !c.engine.Go(guard) {
		guard()
	}
}

// outranked reports whether a member has a higher priority.
func (c *candidate) outranked(members []Member) bool {
	return slices.ContainsFunc(members, func(m Member) bool {
		priority, err := strconv.Atoi(m.Value)
		return err == nil && priority > c.priority
	})
}

// first reports whether the candidate is the oldest of those with the highest priority.
func (c *candidate) first(v View) bool {
	return v.Current() && !c.outranked(v.Members) &&
		!slices.ContainsFunc(v.Members[:v.Self], func(m Member) bool { return m.Value == strconv.Itoa(c.priority) })
}
