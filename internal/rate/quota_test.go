package rate_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/ratecheck"
)

// hourly refills one token an hour.
func hourly(burst int) dsync.Rate { return dsync.Rate{N: 1, Per: time.Hour, Burst: burst} }

func TestCancelledWaitsGiveBack(t *testing.T) {
	perMinute := dsync.Rate{N: 1, Per: time.Minute}
	for name, end := range map[string]func(*client, context.CancelFunc){
		"cancel and Close": func(c *client, cancel context.CancelFunc) { cancel(); c.Close() },
		"Close":            func(c *client, _ context.CancelFunc) { c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				l := w.client(0).limiter("k", perMinute)
				w.is(l.Wait(w.ctx), nil)
				for _, after := range []time.Duration{0, 10 * ms, 30 * ms, 60 * ms, time.Second} { // some end during a request
					c := w.client(40 * ms)
					ctx, cancel := context.WithCancel(w.ctx)
					for range 3 {
						start(func() error { return c.limiter("k", perMinute).Wait(ctx) })
					}
					time.Sleep(after)
					end(c, cancel)
					cancel()
				}
				w.between("RetryAfter", w.refused(l.TryWait(w.ctx), "k"), 50*time.Second, time.Minute)
			})
		})
	}
}

func TestCancelledWaitsDelayNobodyOnceTheBucketHasRefilled(t *testing.T) {
	on(t, func(w *world) {
		l := w.client(40*ms).limiter("k", dsync.Rate{N: 1, Per: time.Minute})
		w.is(l.Wait(w.ctx), nil)
		for range 5 {
			ctx, cancel := context.WithCancel(w.ctx)
			start(func() error { return l.Wait(ctx) })
			time.Sleep(time.Second)
			cancel()
		}
		time.Sleep(time.Minute)
		began := time.Now()
		w.is(l.Wait(w.ctx), nil)
		w.between("the wait", time.Since(began), 0, 100*ms)
	})
}

func TestCancelledWaitKeepsWhatALaterOneDependsOn(t *testing.T) {
	on(t, func(w *world) {
		l, began := w.client(0).limiter("k", hourly(10)), time.Now()
		w.is(l.WaitN(w.ctx, 10), nil)
		ctx, cancel := context.WithCancel(w.ctx)
		large := start(func() error { return l.WaitN(ctx, 10) })
		start(func() error { return w.client(0).limiter("k", hourly(10)).WaitN(w.ctx, 2) })
		cancel()
		w.is((<-large).err, context.Canceled)
		time.Sleep(time.Second)
		status, err := l.Status(w.ctx)
		w.is(err, nil)
		// The later waiter is due after 12 hours, and its tokens take two to refill.
		w.between("ResetAfter", status.ResetAfter+time.Since(began), 14*time.Hour, 14*time.Hour)
	})
}

func TestLargeRequestIsNotStarved(t *testing.T) {
	on(t, func(w *world) {
		r := dsync.Rate{N: 100, Per: time.Second, Burst: 100}
		crowded := w.client(10*ms).limiter("k", r)
		large := make(chan ending, 2)
		for _, l := range []*dsync.Limiter{crowded, w.client(10*ms).limiter("k", r)} {
			time.AfterFunc(time.Second, func() { large <- <-startLater(func() error { return l.WaitN(w.ctx, 100) }) })
		}
		began := time.Now()
		ratecheck.Saturate(w.ctx, []ratecheck.Client{crowded.Wait}, 20, 0, 10*time.Second)
		for range 2 {
			w.between("the large wait", w.admitted(large, began), 2*time.Second, 3500*ms)
		}
	})
}

func TestWaitersOfAClientKeepTheirOrder(t *testing.T) {
	on(t, func(w *world) {
		l, began := w.client(40*ms).limiter("k", dsync.Rate{N: 20, Per: time.Second, Burst: 5}), time.Now()
		var calls []<-chan ending
		for i := range 40 {
			calls = append(calls, start(func() error { return l.WaitN(w.ctx, 1+i*7%5) }))
		}
		var last time.Duration
		for _, call := range calls {
			at := w.admitted(call, began)
			w.between("an admission", at, last, 7*time.Second)
			last = at
		}
	})
}

func TestLongestWaitCountsTheClientsOwnQueue(t *testing.T) {
	on(t, func(w *world) {
		c, r := w.client(10*ms), dsync.Rate{N: 1, Per: time.Minute}
		for range 5 {
			start(func() error { return c.limiter("k", r).Wait(w.ctx) })
		}
		time.Sleep(time.Second)
		began := time.Now()
		wait := w.refused(c.limiter("k", r, dsync.WithMaxWait(3*time.Minute)).Wait(w.ctx), "k")
		w.between("RetryAfter", wait, 298*time.Second, 300*time.Second)
		w.between("the time to the refusal", time.Since(began), 0, 10*ms)
	})
}

func TestPauseStopsThoseWhoWereWaiting(t *testing.T) {
	on(t, func(w *world) {
		r, began := dsync.Rate{N: 100, Per: time.Second, Burst: 50}, time.Now()
		admin := w.client(2*ms).limiter("k", r)
		var from, until time.Time
		paused := startLater(func() error {
			time.Sleep(5 * time.Second)
			until = time.Now().Add(2 * time.Second)
			err := admin.Pause(w.ctx, 2*time.Second)
			from = time.Now().Add(100 * ms)
			return err
		})
		load := ratecheck.Saturate(w.ctx, w.fleet(50, func(c *client) ratecheck.Client { return c.limiter("k", r).Wait }), 2, 0, 12*time.Second)
		w.is((<-paused).err, nil)
		resumed := 0
		for _, at := range load.Admitted {
			if at.After(until) {
				resumed++
			}
			if at.After(from) && at.Before(until.Add(time.Duration(resumed)*10*ms)) {
				w.Fatalf("call %d after the pause from %v to %v came at %v", resumed, from.Sub(began), until.Sub(began), at.Sub(began))
			}
		}
		if resumed < 300 {
			w.Errorf("only %d calls were admitted after the pause", resumed)
		}
	})
}

func TestOnlyResetShortensAPause(t *testing.T) {
	on(t, func(w *world) {
		r, began := dsync.Rate{N: 10, Per: time.Second, Burst: 10}, time.Now()
		l := w.client(0).limiter("k", r)
		w.is(l.Pause(w.ctx, time.Hour), nil)
		waiter := start(func() error { return w.client(0).limiter("k", r).Wait(w.ctx) })
		w.is(l.Pause(w.ctx, time.Second), nil)
		w.is(l.Adjust(w.ctx, math.MinInt), nil)
		faster := w.client(0).limiter("k", dsync.Rate{N: 1000, Per: time.Second, Burst: 1000})
		w.between("RetryAfter", w.refused(faster.TryWait(w.ctx), "k"), time.Hour, time.Hour+time.Second)
		time.Sleep(time.Minute)
		w.is(l.Reset(w.ctx), nil)
		w.between("the wait", w.admitted(waiter, began), time.Minute, time.Minute+time.Second)
	})
}

func TestWaiterIsBroughtForwardAndPaysOnce(t *testing.T) {
	on(t, func(w *world) {
		l, began := w.client(0).limiter("k", hourly(10)), time.Now()
		w.is(l.WaitN(w.ctx, 10), nil)
		waiter := start(func() error { return w.client(0).limiter("k", hourly(10)).WaitN(w.ctx, 3) })
		w.is(l.Adjust(w.ctx, -7), nil)
		w.between("the wait", w.admitted(waiter, began), 0, time.Second)
		w.remains(l, 4)
	})
}

func TestLostReplyNeverGivesBackTwice(t *testing.T) {
	on(t, func(w *world) {
		c := w.client(10 * ms)
		l := c.limiter("k", hourly(10))
		w.is(l.WaitN(w.ctx, 8), nil)
		c.nextWrite(lose)
		w.is(l.Adjust(w.ctx, -3), dsync.ErrUnavailable)
		time.Sleep(5 * time.Second)
		w.remains(l, 5)

		c.nextWrite(lose)
		w.is(l.Wait(w.ctx), nil)
		w.remains(l, 3)
	})
}

func TestJoinedLimitersAreSpentTogether(t *testing.T) {
	on(t, func(w *world) {
		c := w.client(40 * ms)
		calls, tokens, daily := c.limiter("calls", hourly(5)), c.limiter("tokens", hourly(100)), c.limiter("daily", hourly(9))
		joined := calls.Spending(tokens.Spending(daily, 2), 60)
		w.is(joined.Wait(w.ctx), nil)

		status, err := joined.TryWaitN(w.ctx, 2)
		w.between("RetryAfter", w.refused(err, "tokens"), 20*time.Hour-time.Second, 20*time.Hour)
		if status.Remaining != 4 {
			w.Errorf("the status is %+v", status)
		}
		w.refused(c.limiter("calls", hourly(5), dsync.WithMaxWait(time.Hour)).Spending(tokens, 60).Wait(w.ctx), "tokens")
		for _, after := range []time.Duration{10 * ms, 50 * ms, 90 * ms, time.Minute} {
			time.Sleep(5 * time.Second) // the client forgets what it has seen
			ctx, cancel := context.WithCancel(w.ctx)
			time.AfterFunc(after, cancel)
			w.is(joined.Wait(ctx), context.Canceled)
		}
		time.Sleep(time.Second)
		w.remains(joined, 4)
		w.remains(tokens, 40)
		w.remains(daily, 7)

		w.is(joined.Reset(w.ctx), nil)
		w.remains(tokens, 40)
	})
}

// A call that waits for one limiter must not keep the tokens of another, and
// spend them together with all the others that waited.
func TestWaitForOneLimiterDoesNotBunchUpAnother(t *testing.T) {
	on(t, func(w *world) {
		c, r := w.client(10*ms), dsync.Rate{N: 10, Per: time.Second, Burst: 2}
		tokens := c.limiter("tokens", dsync.Rate{N: 1000, Per: time.Second, Burst: 1000})
		w.is(tokens.Pause(w.ctx, 5*time.Second), nil)
		load := ratecheck.Saturate(w.ctx, []ratecheck.Client{c.limiter("calls", r).Spending(tokens, 1).Wait}, 50, 0, 10*time.Second)
		if most := load.MostIn(r.Per); most > r.N+r.Burst || len(load.Admitted) < 45 {
			w.Errorf("%d were admitted, and %d in one window", len(load.Admitted), most)
		}
	})
}

func TestTwoRatesAdmitAtMostTheGreater(t *testing.T) {
	on(t, func(w *world) {
		fast, slow := dsync.Rate{N: 20, Per: time.Second, Burst: 10}, dsync.Rate{N: 1, Per: time.Minute, Burst: 10}
		clients := []ratecheck.Client{w.client(0).limiter("k", fast).TryWait, w.client(0).limiter("k", slow).TryWait}
		load := ratecheck.Offer(w.ctx, clients, 1000, 10*ms)
		if n := len(load.Admitted); n > 210 || n < 180 {
			w.Errorf("%v calls were admitted in 10 s", load.ByClient)
		}
	})
}

func TestWaiterRidesOutAnOutageAndItsErrorsAreTrue(t *testing.T) {
	on(t, func(w *world) {
		c := w.client(40 * ms)
		c.nextWrite(delay(time.Hour))
		began := time.Now()
		err := c.limiter("k", hourly(5), dsync.WithMaxWait(100*ms)).Wait(w.ctx)
		w.is(err, dsync.ErrUnavailable)
		w.is(err, dsync.ErrBusy)
		w.between("the time to the error", time.Since(began), 100*ms, 2*time.Second)
		w.is(c.limiter("k", hourly(5)).Wait(w.ctx), nil)
	})
}

// On a slow link, tokens can be due too late for the reply to count as a recent view,
// and too soon for a look to be back.
func TestDistantWaiterPaysOnce(t *testing.T) {
	on(t, func(w *world) {
		r := dsync.Rate{N: 100, Per: time.Second, Burst: 1000}
		near, far := w.client(0).limiter("k", r), w.client(300*ms).limiter("k", r)
		for due := time.Duration(0); due < time.Second; due += 50 * ms {
			time.Sleep(time.Minute)
			began := time.Now()
			w.is(near.Adjust(w.ctx, int(due/(10*ms))+1), nil)
			w.is(far.WaitN(w.ctx, 1000), nil)
			w.between("the wait", time.Since(began), due, due+3*time.Second) // paying again takes 10 s
		}
	})
}

func TestLaggingNoteDoesNotMultiplyTheCount(t *testing.T) {
	on(t, func(w *world) {
		slowRate, fastRate := dsync.Rate{N: 1, Per: time.Minute, Burst: 100}, dsync.Rate{N: 1, Per: time.Second, Burst: 100}
		slow := w.client(0)
		slow.noteSwap = 50 * ms
		l := w.client(0).limiter("k", fastRate)
		w.is(slow.limiter("k", slowRate).TryWait(w.ctx), nil)
		w.is(l.TryWait(w.ctx), nil)
		for range 3 {
			call := start(func() error { return slow.limiter("k", slowRate).TryWait(w.ctx) })
			w.is(l.TryWait(w.ctx), nil)
			w.is((<-call).err, nil)
		}
		w.remains(l, 92)
	}, clocked, plain)
}

// Each round here finds no note, as if the writer before it had crashed between the two cells.
func TestLostNotesDoNotMultiplyADebt(t *testing.T) {
	on(t, func(w *world) {
		slow := w.client(0).limiter("k", dsync.Rate{N: 2, Per: time.Second})
		fast := w.client(0).limiter("k", dsync.Rate{N: 50, Per: time.Second})
		w.is(slow.Adjust(w.ctx, 20), nil)
		for range 3 {
			w.dropNote()
			w.is(fast.Adjust(w.ctx, 1), nil)
			w.is(fast.Adjust(w.ctx, 1), nil)
			w.is(slow.Adjust(w.ctx, 1), nil)
		}
		status, err := slow.Status(w.ctx)
		w.is(err, nil)
		w.between("the debt of 29 tokens", status.ResetAfter, 8*time.Second, 29*500*ms)
	}, clocked, plain)
}

// The first two requests start at once, and the other waiters share the third.
func TestWaiterIsNotRefusedForAnothersDeadline(t *testing.T) {
	on(t, func(w *world) {
		r, began := dsync.Rate{N: 1000, Per: time.Second, Burst: 2}, time.Now()
		l := w.client(10*ms).limiter("k", r)
		w.is(w.client(0).limiter("k", r).Adjust(w.ctx, 1000), nil)
		soon, cancel := context.WithTimeout(w.ctx, 100*ms)
		defer cancel()
		for _, ctx := range []context.Context{w.ctx, w.ctx, soon} {
			start(func() error { return l.Wait(ctx) })
		}
		first := start(func() error { return l.Wait(w.ctx) })
		second := start(func() error { return l.WaitN(w.ctx, 2) })
		w.between("the first wait", w.admitted(first, began), 0, w.admitted(second, began))
	}, spends)
}

func TestJoinedLimiterKeepsItsLongestWait(t *testing.T) {
	on(t, func(w *world) {
		c := w.client(10 * ms)
		gate := dsync.NewGate(c.Client, "gate", 1, dsync.Rate{N: 1, Per: time.Minute})
		joined, began := gate.Spending(c.limiter("daily", hourly(2), dsync.WithMaxWait(0)), 1), time.Now()
		pass := func(context.Context, *dsync.Lease) error { return nil }
		w.is(joined.Do(w.ctx, pass), nil)
		w.refused(joined.Within(time.Second).Within(time.Hour).Do(w.ctx, pass), "gate")
		w.is(joined.Do(w.ctx, pass), nil)
		w.refused(joined.Do(w.ctx, pass), "daily")
		w.between("the time taken", time.Since(began), time.Minute, time.Minute+time.Second)
	})
}
