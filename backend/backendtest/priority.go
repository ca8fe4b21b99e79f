package backendtest

import (
	"context"
	"errors"
	"math"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
)

var priorityTests = suite{
	quick: []test{higherCandidateTakesOverAheadOfTheStandbys},
	core: []test{
		highestLeadsWhateverTheOrderOfArrival,
		equalsTakeTurnsAndNeverDisplace,
		candidateWithoutAPriorityKeepsItsTurn,
		campaignThatWillNotWaitDisplacesNobody,
		maxWaitBoundsACampaignWithAPriority,
		cancelledCampaignLeavesNothing,
		preemptedRunCampaignsAgain,
		shutdownFailsAStandby,
	},
	coreTimed: []test{
		preemptedLeaseIsRenewedUntilRelease,
		crashedCandidateStopsOutranking,
		standbyKeepsItsPriorityThroughALostSession,
	},
}

func (c *client) ranked(priority int, opts ...dsync.Option) *dsync.Election {
	return dsync.NewElection(c.Client, key, append(opts, dsync.WithPriority(priority))...)
}

// rankedCampaign campaigns with the value "ranked".
func (c *client) rankedCampaign(priority int, opts ...dsync.Option) acquirer {
	return func(ctx context.Context) (*dsync.Lease, error) {
		return c.ranked(priority, opts...).Campaign(ctx, "ranked")
	}
}

// preempted waits for l's context to end with ErrPreempted.
func (e *env) preempted(l *dsync.Lease) {
	e.Helper()
	receive(e, "the lease to be preempted", l.Context().Done())
	e.is(context.Cause(l.Context()), dsync.ErrPreempted)
	equal(e, "whether the lease is lost", errors.Is(l.Err(), dsync.ErrLost), false)
}

// undisturbed checks that l is still the one lease on key after all have had time to read the store.
func (e *env) undisturbed(l *dsync.Lease) {
	e.Helper()
	silent(e, giveUp, "the leader's context ended", l.Context().Done())
	e.heldOnlyBy(l)
}

// noClaims checks that no key has a claim, once the removals under way have finished. No
// time passes. It works only on the fake clock.
func (e *env) noClaims(c *client) {
	e.Helper()
	synctest.Wait()
	e.lists(c, "")
}

func higherCandidateTakesOverAheadOfTheStandbys(e *env) {
	a, b, c := e.candidate(), e.candidate(), e.candidate()
	low := e.hold(a.rankedCampaign(1))
	e.ledBy(c, leading(low, "ranked"))
	standby := e.start(b.rankedCampaign(1))
	e.await("the standby to join", func() bool { return b.completed(opEnqueue) > 0 })
	next := e.start(c.rankedCampaign(2))
	e.preempted(low)
	e.ledBy(c, leading(low, "ranked"))
	e.ok(low.Release())
	high := e.granted(next)
	e.rises(low.Token(), high.Token())
	e.ledBy(a, leading(high, "ranked"))
	equal(e, "grants to the standby", len(standby), 0)
	e.ok(high.Release())
	e.rises(high.Token(), e.granted(standby).Token())
}

// As text, 9 would outrank 10.
func highestLeadsWhateverTheOrderOfArrival(e *env) {
	descending := []int{math.MaxInt, 10, 9, 0, -1, math.MinInt}
	cases(e, map[string][]int{
		"falling": {0, 1, 2, 3, 4, 5}, "rising": {5, 4, 3, 2, 1, 0}, "mixed": {3, 1, 5, 0, 4, 2},
	}, func(e *env, arrivals []int) {
		l, waiters := e.hold(e.client().campaign("first")), make([]waiter, len(descending))
		for _, i := range arrivals {
			waiters[i] = e.joinLocally(e.client().rankedCampaign(descending[i]))
		}
		for _, w := range waiters {
			e.ok(l.Release())
			l = e.granted(w)
			e.undisturbed(l)
		}
	})
}

func equalsTakeTurnsAndNeverDisplace(e *env) {
	a, b := e.client(), e.client()
	l := e.hold(a.rankedCampaign(1))
	var waiters []waiter
	for _, c := range []*client{b, a, b} {
		waiters = append(waiters, e.joinLocally(c.rankedCampaign(1)))
	}
	for _, w := range waiters {
		e.undisturbed(l)
		e.ok(l.Release())
		l = e.granted(w)
	}
}

func candidateWithoutAPriorityKeepsItsTurn(e *env) {
	low := e.hold(e.client().rankedCampaign(-1))
	w := e.joinLocally(e.client().campaign("plain"))
	e.undisturbed(low)
	high := e.start(e.client().rankedCampaign(1))
	e.preempted(low)
	e.ok(low.Release())
	plain := e.granted(w)
	e.undisturbed(plain)
	e.ok(plain.Release())
	e.granted(high)
}

func preemptedLeaseIsRenewedUntilRelease(e *env) {
	losses := make(chan error, 1)
	l := e.hold(e.client(dsync.WithOnLost(func(_ *dsync.Lease, err error) { losses <- err })).rankedCampaign(1))
	next := e.start(e.client().rankedCampaign(2))
	e.preempted(l)
	silent(e, 3*e.ttl, "the higher candidate's campaign ended", next)
	e.ok(l.Release())
	e.granted(next)
	equal(e, "losses", len(losses), 0)
}

// The slow link would give the leader time to notice a candidate that showed itself.
func campaignThatWillNotWaitDisplacesNobody(e *env) {
	a, b := e.client(), e.client()
	b.link().Delay(50 * time.Millisecond)
	try := b.rankedCampaign(2, dsync.WithMaxWait(0))
	l := e.hold(a.rankedCampaign(1))
	e.refused(try, dsync.ErrBusy)
	e.undisturbed(l)
	e.ok(l.Release())
	e.noClaims(a)

	l = e.hold(try) // once it leads, its priority counts
	e.start(a.rankedCampaign(1))
	e.undisturbed(l)
	e.start(a.rankedCampaign(3))
	e.preempted(l)
}

func maxWaitBoundsACampaignWithAPriority(e *env) {
	a, b := e.client(), e.client()
	l := e.hold(a.rankedCampaign(1, dsync.WithMaxWait(time.Nanosecond)))
	for priority := range 3 { // lower, equal, and higher than a leader that does not release
		start := time.Now()
		e.refused(b.rankedCampaign(priority, dsync.WithMaxWait(promptly)), dsync.ErrBusy)
		equal(e, "the wait", time.Since(start).Truncate(promptly), promptly)
	}
	e.ok(l.Release())
	e.noClaims(a)
}

// Each campaign is cancelled a little later than the last, and so at each of its requests.
func cancelledCampaignLeavesNothing(e *env) {
	const delay = 10 * time.Millisecond
	cases(e, map[string]int{"standing by": 0, "waiting for the key": 2}, func(e *env, priority int) {
		a, b := e.client(), e.client()
		b.link().Delay(delay)
		l := e.hold(a.rankedCampaign(1))
		for after := time.Duration(0); after < 12*delay; after += delay / 2 {
			start := time.Now()
			e.refused(under(e.timeout(after), b.rankedCampaign(priority)), context.DeadlineExceeded)
			e.since(start, after+moment, "the campaign")
		}
		e.ok(l.Release())
		e.within(promptly, "the claims to go", func() bool { return len(e.keys(a, "")) == 0 })
		e.undisturbed(e.hold(a.rankedCampaign(-1)))
	})
}

func preemptedRunCampaignsAgain(e *env) {
	a, b, terms := e.client(), e.client(), make(chan *dsync.Lease, 2)
	var causes []error
	done := spawn(func() error {
		return a.ranked(1).Run(e.ctx, "value", func(ctx context.Context, l *dsync.Lease) error {
			if terms <- l; len(causes) == 0 {
				<-ctx.Done()
				time.Sleep(promptly) // the work is slow to stop
				causes = append(causes, context.Cause(ctx))
				return ctx.Err()
			}
			return errWork
		})
	})
	first, start := receive(e, "the first term", terms), time.Now()
	high := e.hold(b.rankedCampaign(2))
	equal(e, "whether the work had stopped", time.Since(start) >= promptly, true)
	e.rises(first.Token(), high.Token())
	e.undisturbed(high)
	e.ok(high.Release())
	e.rises(high.Token(), receive(e, "the second term", terms).Token())
	e.is(receive(e, "Run to return", done), errWork)
	e.is(causes[0], dsync.ErrPreempted)
	e.noClaims(b)
}

func shutdownFailsAStandby(e *env) {
	a, b := e.client(), e.client()
	l, w := e.hold(a.rankedCampaign(1)), e.joinLocally(b.rankedCampaign(1))
	e.ok(b.Shutdown(e.timeout(promptly)))
	e.is(receive(e, "the standby to fail", w).err, dsync.ErrClosed)
	e.refused(b.rankedCampaign(2), dsync.ErrClosed)
	e.ok(l.Release())
	e.noClaims(a)
}

func crashedCandidateStopsOutranking(e *env) {
	cases(e, map[string]bool{"leading": true, "waiting": false}, func(e *env, leads bool) {
		a, b := e.client(), e.client()
		low, high := e.hold(a.rankedCampaign(1)), e.joinLocally(b.rankedCampaign(2))
		e.preempted(low)
		if !leads {
			b.drop()
		}
		e.ok(low.Release())
		if leads {
			e.granted(high)
			b.drop()
		}
		start := time.Now()
		l := e.hold(a.rankedCampaign(1))
		e.since(start, e.ttl+giveUp, "taking over")
		e.undisturbed(l)
	})
}

func standbyKeepsItsPriorityThroughALostSession(e *env) {
	cases(e, outages, func(e *env, outage func(faults)) {
		a, b := e.client(), e.client()
		first := e.hold(a.rankedCampaign(3))
		high, low := e.joinLocally(b.rankedCampaign(2)), e.joinLocally(a.rankedCampaign(1))
		outage(b.link())
		e.ok(first.Release())
		l := e.granted(low)
		b.heal()
		e.preempted(l)
		e.ok(l.Release())
		e.undisturbed(e.granted(high))
	})
}
