package rate_test

import (
	"context"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
)

func TestTimeInTheClientsQueueIsNotAnOutage(t *testing.T) {
	on(t, func(w *world) {
		c, r := w.client(40*ms), dsync.Rate{N: 1, Per: 2 * time.Second}
		w.is(c.limiter("k", r).Wait(w.ctx), nil)
		ctx, cancel := context.WithCancel(w.ctx)
		start(func() error { return c.limiter("k", r).Wait(ctx) })
		second := start(func() error { return c.limiter("k", r, dsync.WithMaxWait(5*time.Second)).Wait(w.ctx) })
		began := time.Now()
		time.Sleep(200 * ms)
		w.is(w.client(0).limiter("k", r).Pause(w.ctx, time.Minute), nil)
		time.Sleep(time.Until(began.Add(4950 * ms)))
		cancel() // so the second waiter's request is on its way when its time is up
		w.refused((<-second).err, "k")
	}, spends)
}

func TestFirstCallOfADistantClientIsAnswered(t *testing.T) {
	on(t, func(w *world) {
		w.is(w.client(0).limiter("k", hourly(5)).TryWait(w.ctx), nil)
		w.dropNote()
		c := w.client(300 * ms)
		c.noteLoad, c.noteSwap = 400*ms, 400*ms
		w.is(c.limiter("k", hourly(5)).TryWait(w.ctx), nil)
	}, clocked, plain)
}

// A call that has waited for one limiter is not refused by an old view of another.
func TestRefusalInTheClientsQueueIsRecent(t *testing.T) {
	on(t, func(w *world) {
		c, slow, r := w.client(2*ms), dsync.Rate{N: 1, Per: 2500 * ms}, hourly(10)
		admin := w.client(0).limiter("tokens", r)
		w.is(w.client(0).limiter("calls", slow).TryWait(w.ctx), nil)
		joined := start(func() error {
			return c.limiter("calls", slow, dsync.WithMaxWait(time.Minute)).Spending(c.limiter("tokens", r), 1).Wait(w.ctx)
		})
		time.Sleep(100 * ms)
		w.is(admin.WaitN(w.ctx, 10), nil)
		start(func() error { return c.limiter("tokens", r).Wait(w.ctx) })
		time.Sleep(2100 * ms)
		w.is(admin.Reset(w.ctx), nil)
		w.is((<-joined).err, nil)
	})
}

func TestStoreThatAnswersOnlyReadsIsUnavailable(t *testing.T) {
	on(t, func(w *world) {
		c := w.client(10 * ms)
		c.readOnly = true
		ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		began := time.Now()
		w.is(c.limiter("k", hourly(5)).TryWait(ctx), dsync.ErrUnavailable)
		w.between("the time to the error", time.Since(began), 0, 2*time.Second)
	}, clocked, plain)
}
