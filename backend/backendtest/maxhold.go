package backendtest

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/dsync-go/dsync"
)

var maxHoldTests = suite{core: []test{
	hungWorkLosesItsKey,
	maxHoldStartsWhenTheCallerGetsTheLease,
	maxHoldRunsAfreshAfterAHandOff,
	overdueLeaseIsNotHandedOn,
	maxHoldEndsOnlyAnOverdueLease,
	overdueRunOfAOnceIsNotRecorded,
	overdueLeaderCampaignsAgain,
	maxHoldEndsAPreemptedLeaderThatHangs,
	syncMethodsIgnoreMaxHold,
}}

// maxHold is the limit in these tests. They run on the fake clock, so they compare times exactly.
const maxHold = 3 * time.Second

// A holder runs work under a lease on key, from a primitive that has an option.
type holder func(context.Context, *dsync.Client, dsync.Option, work) error

var holders = map[string]holder{
	"Mutex": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewMutex(c, key, o).Do(ctx, f)
	},
	"Mutex.TryAcquire": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return doing(f)(dsync.NewMutex(c, key, o).TryAcquire(ctx))
	},
	"RWMutex.Do": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewRWMutex(c, key, o).Do(ctx, f)
	},
	"RWMutex.DoRead": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewRWMutex(c, key, o).DoRead(ctx, f)
	},
	"Semaphore": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewSemaphore(c, key, 3, o).Do(ctx, 2, f)
	},
	"Election": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return doing(f)(dsync.NewElection(c, key, o).Campaign(ctx, "value"))
	},
	"Election with a priority": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return doing(f)(dsync.NewElection(c, key, o, dsync.WithPriority(1)).Campaign(ctx, "value"))
	},
	"Group": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return doing(f)(dsync.NewGroup(c, key, o).Join(ctx, "value"))
	},
	"Gate": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewGate(c, key, 1, dsync.Rate{N: 1, Per: maxHold}, o).Do(ctx, f)
	},
	"Once": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewOnce(c, key, o).Do(ctx, f)
	},
	"Periodic": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return errOf(dsync.NewPeriodic(c, key, decade, o).Do(ctx, f))
	},
	"MultiMutex": func(ctx context.Context, c *dsync.Client, o dsync.Option, f work) error {
		return dsync.NewMultiMutex(c, []string{"a", key}, o).Do(ctx, func(ctx context.Context, held leases) error {
			return f(ctx, held[key])
		})
	},
}

// doing returns a function that runs f under a lease and releases it, as Do would.
func doing(f work) func(*dsync.Lease, error) error {
	return func(l *dsync.Lease, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(f(l.Context(), l), l.Release())
	}
}

// overdue checks that ctx ends with ErrLost exactly maxHold from now.
func (e *env) overdue(ctx context.Context) {
	e.Helper()
	start := time.Now()
	receive(e, "the limit to end the work", ctx.Done())
	equal(e, "the time held", time.Since(start), maxHold)
	e.is(context.Cause(ctx), dsync.ErrLost)
}

// freedAfterTheLead checks that next is granted a tenth of the TTL from now.
func (e *env) freedAfterTheLead(next waiter) *dsync.Lease {
	e.Helper()
	start := time.Now()
	l := e.granted(next)
	equal(e, "the time until the key was free", time.Since(start), e.ttl/10)
	return l
}

func hungWorkLosesItsKey(e *env) {
	e.needCounts()
	cases(e, holders, func(e *env, hold holder) {
		reports := make(chan error, 2)
		a, b := e.client(dsync.WithOnLost(func(_ *dsync.Lease, err error) { reports <- err })), e.client()
		e.is(hold(e.ctx, a.Client, dsync.WithMaxHold(maxHold), func(ctx context.Context, l *dsync.Lease) error {
			next := e.joinLocally(dsync.NewMutex(b.Client, l.Key()).Acquire)
			e.overdue(ctx)
			e.lost(l)
			successor := e.freedAfterTheLead(next)
			e.rises(l.Token(), successor.Token())
			e.ok(successor.Release())
			e.noClaims(b)
			return errWork
		}), errWork, dsync.ErrLost)
		e.is(receive(e, "OnLost", reports), dsync.ErrLost)
	})
}

// A MultiMutex has its first key all this time. A Gate has its permit, and waits for its rate.
func maxHoldStartsWhenTheCallerGetsTheLease(e *env) {
	e.needCounts()
	waiting := maps.Clone(holders)
	delete(waiting, "Mutex.TryAcquire")
	cases(e, waiting, func(e *env, hold holder) {
		start := time.Now()
		a, b := e.client(dsync.WithOnLost(func(l *dsync.Lease, _ error) {
			if time.Since(start) < 3*maxHold {
				e.Errorf("the lease on %q was lost while its caller waited", l.Key())
			}
		})), e.client()
		first := e.hold(b.mutex().Acquire)
		time.AfterFunc(2*maxHold, func() {
			_ = b.limiter(key, dsync.Rate{N: 1, Per: maxHold}).Wait(e.ctx)
			_ = first.Release()
		})
		e.is(hold(e.ctx, a.Client, dsync.WithMaxHold(maxHold), func(ctx context.Context, _ *dsync.Lease) error {
			e.overdue(ctx)
			return nil
		}), dsync.ErrLost)
	})
}

func maxHoldRunsAfreshAfterAHandOff(e *env) {
	c := e.client(dsync.WithHandoff(time.Minute))
	limited := dsync.NewMutex(c.Client, key, dsync.WithMaxHold(maxHold))
	l := e.hold(limited.Acquire)
	handOn := func(m *dsync.Mutex, after time.Duration) {
		e.Helper()
		w, token := e.joinLocally(m.Acquire), l.Token()
		time.Sleep(after)
		e.ok(l.Release())
		l = e.granted(w)
		equal(e, "the token after a hand-off", l.Token(), token+1)
	}
	handOn(limited, maxHold*2/3)
	handOn(c.mutex(), maxHold*2/3)
	handOn(limited, 2*maxHold)
	e.overdue(l.Context())
}

func overdueLeaseIsNotHandedOn(e *env) {
	c := e.client(dsync.WithHandoff(time.Minute))
	l := e.hold(dsync.NewMutex(c.Client, key, dsync.WithMaxHold(maxHold)).Acquire)
	w := e.joinLocally(c.mutex().Acquire)
	e.overdue(l.Context())
	start := time.Now()
	e.is(l.Release(), dsync.ErrLost)
	next := e.granted(w)
	e.since(start, moment, "freeing the key on Release")
	time.Sleep(e.ttl / 5) // past the time at which the old claim was due to go
	e.heldOnlyBy(next)
}

func maxHoldEndsOnlyAnOverdueLease(e *env) {
	c := e.client()
	read := func(limit time.Duration) *dsync.Lease {
		return e.hold(dsync.NewRWMutex(c.Client, key, dsync.WithMaxHold(limit)).AcquireRead)
	}
	early, overdue, unlimited := read(maxHold/2), read(maxHold), []*dsync.Lease{read(0), read(-time.Second)}
	e.ok(early.Release())
	e.overdue(overdue.Context())
	time.Sleep(e.ttl)
	e.is(early.Err(), dsync.ErrReleased)
	for _, l := range unlimited {
		e.ok(l.Release())
	}
	e.clears(0)
}

func overdueRunOfAOnceIsNotRecorded(e *env) {
	e.needCounts()
	once, j := dsync.NewOnce(e.client().Client, key, dsync.WithMaxHold(maxHold)), new(job)
	e.is(once.Do(e.ctx, func(ctx context.Context, _ *dsync.Lease) error {
		e.overdue(ctx)
		return nil
	}), dsync.ErrLost)
	e.ok(once.Do(e.ctx, j.run))
	equal(e, "later runs", j.runs.Load(), 1)
}

func overdueLeaderCampaignsAgain(e *env) {
	terms := 0
	election := dsync.NewElection(e.client().Client, key, dsync.WithMaxHold(maxHold))
	e.ok(election.Run(e.ctx, "value", func(ctx context.Context, _ *dsync.Lease) error {
		if terms++; terms < 3 {
			e.overdue(ctx)
		}
		return nil
	}))
	equal(e, "terms", terms, 3)
}

func maxHoldEndsAPreemptedLeaderThatHangs(e *env) {
	a, b := e.client(), e.client()
	l := e.hold(a.rankedCampaign(1, dsync.WithMaxHold(maxHold)))
	due, next := time.Now().Add(maxHold), e.start(b.rankedCampaign(2))
	e.preempted(l)
	time.Sleep(time.Until(due))
	e.freedAfterTheLead(next)
	e.is(l.Release(), dsync.ErrLost)
}

func syncMethodsIgnoreMaxHold(e *env) {
	c, limit := e.client(), dsync.WithMaxHold(maxHold)
	rw := func(key string) *dsync.RWMutex { return dsync.NewRWMutex(c.Client, key, limit) }
	dsync.NewMutex(c.Client, "a", limit).Lock()
	rw("b").Lock()
	rw("c").RLock()
	equal(e, "the tries", dsync.NewMutex(c.Client, "d", limit).TryLock() && rw("e").TryLock() && rw("f").TryRLock(), true)
	time.Sleep(maxHold + e.ttl)
	e.lists(c, "", "a", "b", "c", "d", "e", "f")
}
