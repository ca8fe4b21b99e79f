package backendtest

import (
	"cmp"
	"context"

	"github.com/dsync-go/dsync"
)

var releaseTests = suite{
	quick: []test{releaseFreesTheLockOnce, releaseSurvivesALostReply},
	timed: []test{releaseFinishesInTheBackground},
}

func releaseFreesTheLockOnce(e *env) {
	a, b := e.client(), e.client()
	l := e.hold(a.mutex().Acquire)
	e.ok(l.Release())
	e.is(l.Err(), dsync.ErrReleased)
	e.is(context.Cause(l.Context()), dsync.ErrReleased)
	e.ok(e.hold(b.mutex().TryAcquire).Release())
	next := e.hold(a.mutex().TryAcquire)
	e.is(l.Release(), dsync.ErrReleased)
	e.heldOnlyBy(next)
}

// The second attempt finds the claim gone, which must not pass for a loss.
func releaseSurvivesALostReply(e *env) {
	c := e.client()
	l := e.hold(c.mutex().Acquire)
	c.once(opRemove, func(ctx context.Context, send request) error { return cmp.Or(send(ctx), errInjected) })
	e.ok(l.Release())
	equal(e, "claims", len(e.queue()), 0)
}

func releaseFinishesInTheBackground(e *env) {
	e.ttl = longTTL // so that expiry cannot do the work
	cases(e, outages, func(e *env, outage func(faults)) {
		c := e.client()
		l := e.hold(c.mutex().Acquire)
		outage(c.link())
		e.is(e.returnsIn(giveUp, l.Release), dsync.ErrUnavailable)
		equal(e, "claims during the outage", len(e.queue()), 1)
		c.heal()
		e.clears(e.ttl / 2)
	})
}
