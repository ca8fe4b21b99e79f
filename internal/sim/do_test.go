package sim

import (
	"context"
	"errors"

	"github.com/dsync-go/dsync"
)

// A task is the function that Do and its like call under a lease.
type task = func(context.Context, *dsync.Lease) error

// do has f run a task under a lease.
func (a *actor) do(m method, f func(args, task) error) *call {
	return a.doAll(m, func(in args, run func(context.Context, map[string]*dsync.Lease) error) error {
		return f(in, func(ctx context.Context, l *dsync.Lease) error {
			return run(ctx, map[string]*dsync.Lease{m.keys[0]: l})
		})
	})
}

// doAll is do for a task with a lease on each of the method's keys.
func (a *actor) doAll(m method, f func(args, func(context.Context, map[string]*dsync.Lease) error) error) *call {
	var last taskEnd
	var used []*dsync.Lease
	c := a.call(m, func(in args) error {
		return f(in, func(ctx context.Context, leases map[string]*dsync.Lease) error {
			for _, key := range m.keys {
				used = append(used, leases[key])
			}
			return a.runTask(ctx, in.record, leases, &last)
		})
	})
	if len(used) == 0 {
		return c
	}
	for _, l := range used {
		if l.Err() == nil {
			c.fail(doAndRun, c.ended, "returned %v with its lease still held", c.result)
		}
	}
	a.w.afterwards(func() { c.checkTaskResult(last) })
	return c
}

// A taskEnd is how a task ended.
type taskEnd struct{ failed, panicked, lost, preempted bool }

func (a *actor) runTask(ctx context.Context, c *call, leases map[string]*dsync.Lease, end *taskEnd) error {
	p := doAndRun
	if len(c.keys) > 1 {
		p = multiKeys
	}
	var held []*holding
	for _, key := range c.keys {
		held = append(held, c.hold(key, leases[key]))
	}
	if ctx.Value(callKey{}) == nil || a.rough && ctx.Value(hookKey{}) == nil {
		c.fail(p, a.w.now(), "gave its work a context without the caller's or the hook's values")
	}
	a.edit(held[0], leases[c.key()])
	a.work(ctx)

	*end = taskEnd{failed: a.dice.oneIn(4), panicked: a.dice.oneIn(20)}
	mustStop := c.ctxEnds < a.w.now()
	for _, l := range leases {
		mustStop = mustStop || l.Err() != nil
	}
	if mustStop && !a.rough && sleep(ctx, promptly) {
		c.fail(p, a.w.now(), "left its work's context live after a lease or the caller's context ended")
	}
	for _, h := range held {
		end.lost = end.lost || errors.Is(leases[h.key].Err(), dsync.ErrLost)
		end.preempted = errors.Is(leases[h.key].Err(), dsync.ErrPreempted)
		h.letGo(leases[h.key])
	}
	c.w.locked(func() {
		if !end.failed && !end.panicked && !end.lost {
			c.succeeded = a.w.now()
		}
	})
	switch {
	case end.panicked:
		panic(plannedPanic("the work panics"))
	case end.failed:
		return errWork
	}
	return nil
}

func (c *call) checkTaskResult(end taskEnd) {
	r, wrong := c.result, ""
	safe := len(filter(c.holdings, func(h *holding) bool { return !h.safeUntil(c.ended) || h.preempted != never })) == 0
	switch {
	case end.panicked && !r.panicked:
		wrong = "its work panicked"
	case r.panicked:
	case c.repeats && (end.lost || !safe):
		if (end.lost || end.preempted) && (r.ok() || r.is(errWork)) {
			wrong = "it should have campaigned again"
		}
	case end.failed != r.is(errWork):
		wrong = "that is not what its work returned"
	case end.lost && !r.is(dsync.ErrLost):
		wrong = "its lease was lost"
	case r.is(dsync.ErrLost) && safe:
		wrong = "nothing can have lost its lease"
	case r.is(dsync.ErrUnavailable) && c.steps == 0:
		wrong = "a release that is left to the background is not an error"
	}
	if wrong != "" {
		c.fail(doAndRun, c.ended, "returned %v, but %s", r, wrong)
	}
}
