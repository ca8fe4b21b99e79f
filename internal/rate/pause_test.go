package rate_test

import (
	"context"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
)

// perSecond refills one token a second.
func perSecond(burst int) dsync.Rate { return dsync.Rate{N: 1, Per: time.Second, Burst: burst} }

func TestCancelledWaitDoesNotRefillWhatAPauseEmptied(t *testing.T) {
	on(t, func(w *world) {
		l := w.client(0).limiter("k", perSecond(10))
		w.is(l.WaitN(w.ctx, 10), nil)
		ctx, cancel := context.WithCancel(w.ctx)
		waiter := start(func() error { return w.client(0).limiter("k", perSecond(10)).WaitN(ctx, 8) })
		time.Sleep(7200 * ms)
		w.is(l.Pause(w.ctx, 100*ms), nil)
		time.Sleep(200 * ms) // the waiter has not looked since
		cancel()
		w.is((<-waiter).err, context.Canceled)
		time.Sleep(10 * ms)
		w.remains(l, 0)
	})
}

func TestPauseFromAfarLastsItsWholeTime(t *testing.T) {
	on(t, func(w *world) {
		far, near := w.client(300*ms).limiter("k", perSecond(10)), w.client(0).limiter("k", perSecond(10))
		w.is(far.TryWait(w.ctx), nil)
		began := time.Now()
		w.is(far.Pause(w.ctx, 2*time.Second), nil)
		w.between("the wait", w.admitted(start(func() error { return near.Wait(w.ctx) }), began), 3*time.Second, 4*time.Second)
	})
}

func TestPauseStopsAWaiterThatWasBroughtForward(t *testing.T) {
	on(t, func(w *world) {
		l, began := w.client(0).limiter("k", perSecond(10)), time.Now()
		w.is(l.Adjust(w.ctx, 100), nil)
		waiter := start(func() error { return w.client(0).limiter("k", perSecond(10)).Wait(w.ctx) })
		w.is(l.Adjust(w.ctx, -88), nil)
		time.Sleep(1500 * ms)
		w.is(l.Pause(w.ctx, 10*time.Second), nil)
		w.is(l.Adjust(w.ctx, 100), nil)
		w.between("the wait", w.admitted(waiter, began), 11500*ms, time.Hour)
	})
}

// The view of one part grows old while the call waits for a view of the other.
func TestPauseStopsACallThatWaitsForALookAtAnotherPart(t *testing.T) {
	on(t, func(w *world) {
		c, began := w.client(300*ms), time.Now()
		calls, tokens := c.limiter("calls", perSecond(1)), c.limiter("tokens", perSecond(1))
		w.is(w.client(0).limiter("calls", perSecond(1)).Adjust(w.ctx, 5), nil)
		waiter := start(func() error { return calls.Spending(tokens, 1).Wait(w.ctx) })
		time.Sleep(5350 * ms) // the call has taken its second part, and looks at the first
		w.is(w.client(0).limiter("tokens", perSecond(1)).Pause(w.ctx, time.Minute), nil)
		if at := w.admitted(waiter, began); at > 5700*ms {
			w.between("the wait", at, time.Minute, time.Hour)
		}
	}, spends)
}

func TestPauseStopsACallWhoseNoteIsSlow(t *testing.T) {
	on(t, func(w *world) {
		slow := w.client(10 * ms)
		l := w.client(0).limiter("k", hourly(10))
		w.is(l.TryWait(w.ctx), nil)
		w.dropNote() // so that the slow client swaps the note afterwards, and waits for that
		slow.noteSwap = time.Second
		call := start(func() error { return slow.limiter("k", hourly(10)).TryWait(w.ctx) })
		time.Sleep(100 * ms)
		w.is(l.Pause(w.ctx, time.Minute), nil)
		limit := time.Now().Add(100 * ms)
		if e := <-call; e.err == nil && e.at.After(limit) {
			w.Errorf("a call was admitted %v too late", e.at.Sub(limit))
		}
	}, clocked, plain)
}

// A provider's 429 makes one client pause while others give back their estimates.
func TestRefundBetweenTheTwoCellsDoesNotEndAPause(t *testing.T) {
	on(t, func(w *world) {
		pauser, l := w.client(0), w.client(0).limiter("k", perSecond(10))
		pauser.noteSwap = 50 * ms
		pause := start(func() error { return pauser.limiter("k", perSecond(10)).Pause(w.ctx, 5*time.Second) })
		w.is(l.Adjust(w.ctx, -8), nil)
		w.is(l.Adjust(w.ctx, -8), nil)
		w.is((<-pause).err, nil)
		time.Sleep(100 * ms)
		w.between("RetryAfter", w.refused(l.TryWait(w.ctx), "k"), 5*time.Second, 6*time.Second)
	}, clocked, plain)
}

func TestCallsBetweenTheTwoCellsDoNotBringBackAPause(t *testing.T) {
	on(t, func(w *world) {
		admin, r := w.client(0), perSecond(100)
		w.is(admin.limiter("k", r).Pause(w.ctx, 30*time.Second), nil)
		first, second := w.client(0), w.client(0)
		admin.noteSwap, first.noteSwap = 50*ms, 20*ms
		reset := start(func() error { return admin.limiter("k", r).Reset(w.ctx) })
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		start(func() error { return first.limiter("k", r).WaitN(ctx, 40) })
		start(func() error { return second.limiter("k", r).Wait(ctx) })
		w.is((<-reset).err, nil)
		time.Sleep(2 * time.Second)
		w.is(w.client(0).limiter("k", r).TryWait(w.ctx), nil)
	}, clocked, plain)
}

func TestCellsReadOnEitherSideOfAResetDoNotBringBackAPause(t *testing.T) {
	on(t, func(w *world) {
		r, torn := perSecond(100), w.client(0)
		l := w.client(0).limiter("k", r)
		w.is(l.Pause(w.ctx, 30*time.Second), nil)
		torn.rateLoad = 50 * ms
		began := time.Now()
		waiter := start(func() error { return torn.limiter("k", r).Wait(w.ctx) })
		w.is(l.Reset(w.ctx), nil)
		w.is(l.WaitN(w.ctx, 40), nil)
		w.between("the wait", w.admitted(waiter, began), 0, time.Second)
		w.is(l.TryWait(w.ctx), nil)
	}, clocked, plain)
}

func TestWaitersKeepTheirOrderThroughAPause(t *testing.T) {
	on(t, func(w *world) {
		l, began := w.client(10*ms).limiter("k", perSecond(1)), time.Now()
		w.is(l.Wait(w.ctx), nil)
		first := start(func() error { return l.Wait(w.ctx) })
		second := start(func() error { return l.Wait(w.ctx) })
		time.Sleep(500 * ms)
		w.is(w.client(0).limiter("k", perSecond(1)).Pause(w.ctx, 5*time.Second), nil)
		w.between("the first wait", w.admitted(first, began), 0, w.admitted(second, began))
	})
}
