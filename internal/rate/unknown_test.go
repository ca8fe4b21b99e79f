package rate_test

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync"
)

var (
	tenASecond = dsync.Rate{N: 10, Per: time.Second, Burst: 10}
	oneAMinute = dsync.Rate{N: 1, Per: time.Minute, Burst: 10}
)

// The slow client finds the debt shorter than its burst, and notes it as a count at its own rate.
func TestDebtOfUnknownRateEndsAtTheSameTimeForBothRates(t *testing.T) {
	on(t, func(w *world) {
		fast, slow := w.client(0).limiter("k", tenASecond), w.client(0).limiter("k", oneAMinute)
		w.is(w.client(0).limiter("k", tenASecond).Adjust(w.ctx, 300), nil)
		w.dropNote()
		w.is(fast.Adjust(w.ctx, 1), nil)
		time.Sleep(time.Second)
		_ = slow.TryWait(w.ctx)
		status, err := fast.Status(w.ctx)
		w.is(err, nil)
		w.between("what is left of a debt of 30 s", status.ResetAfter, 29*time.Second, time.Hour)
	}, clocked, plain)
}

// Nobody crashes, and the new rate comes long after the race, when the note is up to date.
func TestRaceAtOneRateDoesNotForgiveADebtAtTheNext(t *testing.T) {
	on(t, func(w *world) {
		first, second := w.client(0), w.client(0).limiter("k", tenASecond)
		first.noteSwap = 20 * ms
		w.is(second.TryWait(w.ctx), nil)
		charge := start(func() error { return first.limiter("k", tenASecond).Adjust(w.ctx, 300) })
		w.is(second.Adjust(w.ctx, 1), nil)
		w.is((<-charge).err, nil)
		for range 10 {
			time.Sleep(time.Second)
			w.is(second.Adjust(w.ctx, 1), nil)
		}
		time.Sleep(time.Second)

		slow, admitted := w.client(0).limiter("k", oneAMinute), 0
		for range 20 {
			for _, l := range []*dsync.Limiter{slow, second} {
				if l.TryWait(w.ctx) == nil {
					admitted++
				}
			}
			time.Sleep(200 * ms)
		}
		if admitted > 0 {
			w.Errorf("%d calls were admitted in 4 s, from a bucket that was 190 tokens in debt", admitted)
		}
	})
}
