package rate_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/ratecheck"
)

// These tests run on the fake clock, so their figures do not depend on the machine.

// fleet returns n clients that are 40 ms from the store. A store that has only
// cells gets a fifth as many, and takes 8 ms to agree on each answer.
func (w *world) fleet(n int, call func(*client) ratecheck.Client) []ratecheck.Client {
	trip := 40 * ms
	if w.kind != spends {
		n, trip = n/5, 48*ms
	}
	clients := make([]ratecheck.Client, n)
	for i := range clients {
		clients[i] = call(w.client(trip))
	}
	return clients
}

func TestFleetIsNotRefusedAtHalfTheRate(t *testing.T) {
	on(t, func(w *world) {
		const calls = 1000
		r := dsync.Rate{N: 100, Per: time.Second, Burst: 100}
		load := ratecheck.Offer(w.ctx, w.fleet(100, func(c *client) ratecheck.Client { return c.limiter("k", r).TryWait }), calls, 20*ms)
		w.is(load.Err, nil)
		w.Logf("refused %d, median %v, longest %v, %.1f requests each", load.Refused, load.Median(), load.Took[len(load.Took)-1], float64(w.requests.Load())/calls)
		if load.Refused > 0 || w.kind == spends && (w.requests.Load() > calls || load.Median() != 40*ms) {
			w.Fail()
		}
	})
}

func TestWaitersShareTheWholeRate(t *testing.T) {
	for _, c := range []struct {
		gate       bool
		n, burst   int
		goroutines int
		slow       bool // with only cells, a share lapses before the client's next call
	}{
		{n: 100, burst: 1, goroutines: 1},
		{n: 100, burst: 1, goroutines: 2},
		{n: 100, burst: 100, goroutines: 1},
		{n: 300, burst: 30, goroutines: 2},
		{n: 10, burst: 1, goroutines: 1},
		{gate: true, n: 100, burst: 100, goroutines: 1},
		{gate: true, n: 100, burst: 10, goroutines: 4},
		{gate: true, n: 10, burst: 1, goroutines: 1},
		{gate: true, n: 100, burst: 1, goroutines: 1, slow: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			on(t, func(w *world) {
				d := 10 * time.Second
				if w.kind != spends {
					d = 40 * time.Second // a turn of every client takes 3 s
				}
				r := dsync.Rate{N: c.n, Per: time.Second, Burst: c.burst}
				clients := w.fleet(100, func(cl *client) ratecheck.Client {
					if !c.gate {
						return cl.limiter("k", r).Wait
					}
					gate := dsync.NewGate(cl.Client, "k", 1000, r)
					return func(ctx context.Context) error {
						l, err := gate.Acquire(ctx)
						if err == nil {
							go l.Release() //nolint:errcheck // the test is about when calls are admitted
						}
						return err
					}
				})
				load := ratecheck.Saturate(w.ctx, clients, c.goroutines, 3*time.Second, d)
				w.is(load.Err, nil)
				share, most := load.Share(r, d), load.MostIn(r.Per)
				w.Logf("%.1f%% of the rate, fairness %.3f, at most %d in a window, %.1f requests each", 100*share, load.Fairness(), most, float64(w.requests.Load())/float64(len(load.Admitted)))
				if share < 0.85 && !c.slow || w.kind == spends && share < 0.98 || load.Fairness() < 0.9 || most > r.N+r.Burst {
					w.Fail()
				}
			}, spends, plain)
		})
	}
}

func TestCallersSeeTheBoundOnASteadyLink(t *testing.T) {
	for _, trip := range []time.Duration{0, 40 * ms, 80 * ms, 250 * ms} {
		for _, goroutines := range []int{3, 300} {
			t.Run(fmt.Sprint(trip, " ", goroutines), func(t *testing.T) {
				on(t, func(w *world) {
					const d = 5 * time.Second
					r := dsync.Rate{N: 100, Per: time.Second, Burst: 2}
					clients := []ratecheck.Client{w.client(trip).limiter("k", r).Wait, w.client(trip).limiter("k", r).Wait}
					load := ratecheck.Saturate(w.ctx, clients, goroutines, 0, d)
					if most := load.MostIn(r.Per); most > r.N+r.Burst || goroutines > 100 && load.Share(r, d) < 0.5 {
						w.Errorf("%d were admitted, and %d in one window", len(load.Admitted), most)
					}
				})
			})
		}
	}
}

func TestTimeOnTheLinkSpendsNothing(t *testing.T) {
	on(t, func(w *world) {
		c, r := w.client(20*ms), dsync.Rate{N: 1000, Per: time.Second, Burst: 20}
		for name, load := range map[string]ratecheck.Load{
			"a full bucket":    ratecheck.Offer(w.ctx, []ratecheck.Client{c.limiter("full", r).TryWait}, 20, 0),
			"half of the rate": ratecheck.Offer(w.ctx, []ratecheck.Client{c.limiter("half", r).TryWait}, 1000, 2*ms),
		} {
			if w.is(load.Err, nil); load.Refused > 0 {
				w.Errorf("%s refused %d calls", name, load.Refused)
			}
		}
		w.is(c.limiter("slow", dsync.Rate{N: 10, Per: time.Hour}, dsync.WithMaxWait(25*ms)).Wait(w.ctx), nil)
	})
}

func TestSlowReplyKeepsNoOtherClientOut(t *testing.T) {
	on(t, func(w *world) {
		slow, r := w.client(0), dsync.Rate{N: 100, Per: time.Second, Burst: 2}
		healthy := w.client(0).limiter("k", r)
		slow.nextWrite(delay(time.Second))
		call := start(func() error { return slow.limiter("k", r).TryWait(w.ctx) })
		for range 100 {
			w.is(healthy.TryWait(w.ctx), nil)
			time.Sleep(20 * ms)
		}
		w.is((<-call).err, nil)
		w.is(slow.limiter("k", r).TryWait(w.ctx), nil)
		w.is(healthy.TryWait(w.ctx), nil)
	})
}

func TestFastClockKeepsNoOtherClientOut(t *testing.T) {
	on(t, func(w *world) {
		fast, r := w.client(2*ms), dsync.Rate{N: 100, Per: time.Second, Burst: 10}
		fast.skew = 250 * ms
		clients := []ratecheck.Client{fast.limiter("k", r).TryWait, w.client(2*ms).limiter("k", r).TryWait}
		if load := ratecheck.Offer(w.ctx, clients, 200, 50*ms); len(load.Admitted) != 200 {
			w.Errorf("the clients got %v of 100 each", load.ByClient)
		}
	}, plain)
}

func TestFloodOfRefusalsStaysInTheClient(t *testing.T) {
	on(t, func(w *world) {
		l := w.client(ms).limiter("k", hourly(1))
		w.is(l.TryWait(w.ctx), nil)
		w.requests.Store(0)
		for range 1000 {
			w.refused(l.TryWait(w.ctx), "k")
			time.Sleep(ms)
		}
		if n := w.requests.Load(); n > 25 {
			w.Errorf("a second of refusals made %d requests", n)
		}
		w.is(w.client(0).limiter("k", hourly(1)).Reset(w.ctx), nil)
		time.Sleep(100 * ms)
		w.is(l.TryWait(w.ctx), nil)
	})
}

func TestCallsThatArriveTogetherShareARequest(t *testing.T) {
	on(t, func(w *world) {
		c := w.client(40 * ms)
		var running sync.WaitGroup
		for i := range 1000 {
			running.Go(func() { _ = c.limiter(strconv.Itoa(i%10), hourly(1000)).TryWait(w.ctx) })
		}
		if running.Wait(); w.requests.Load() > 10 {
			w.Errorf("they made %d requests", w.requests.Load())
		}
		w.remains(c.limiter("3", hourly(1000)), 900)
	}, spends)
}

// The share is taken behind a debt of a minute, so it would not lapse for that long.
func TestIdleClientGivesBackAShareThatIsFarAhead(t *testing.T) {
	on(t, func(w *world) {
		r := dsync.Rate{N: 100, Per: time.Second, Burst: 100}
		other, l := w.client(0).limiter("k", r), w.client(40*ms).limiter("k", r)
		w.is(other.Adjust(w.ctx, 6000), nil)
		ctx, giveUp := context.WithCancel(w.ctx)
		var waiting sync.WaitGroup
		for range 2 { // a client takes a share once it has seen a rival and has to ask again
			w.is(other.Adjust(w.ctx, 1), nil)
			waiting.Go(func() { w.is(l.Wait(ctx), context.Canceled) })
			time.Sleep(time.Second / 4)
		}
		giveUp()
		waiting.Wait()

		fullAt := func(after time.Duration) time.Time {
			time.Sleep(after)
			status, err := other.Status(w.ctx)
			w.is(err, nil)
			return time.Now().Add(status.ResetAfter)
		}
		w.between("what the idle client gave back", fullAt(time.Second/4).Sub(fullAt(5*time.Second)), 10*ms, time.Second)
	}, clocked, plain)
}

func TestRefusedTenantsLeaveNothingBehind(t *testing.T) {
	tenants := 100_000
	if testing.Short() {
		tenants = 10_000
	}
	on(t, func(w *world) {
		c, r := w.client(0), dsync.Rate{N: 1, Per: time.Second}
		goroutines := bubbleGoroutines()
		for i := range tenants {
			l := c.limiter(strconv.Itoa(i), r)
			w.is(l.TryWait(w.ctx), nil)
			w.is(l.TryWait(w.ctx), dsync.ErrBusy)
		}
		if n := bubbleGoroutines(); n > goroutines {
			w.Errorf("%d goroutines are left", n-goroutines)
		}
		time.Sleep(5 * time.Second)
		// The store's own map never shrinks, so measure what closing the client frees.
		open := heap()
		w.is(c.Close(), nil)
		if kept := open - heap(); kept > int64(tenants) {
			w.Errorf("the client kept %d bytes", kept)
		}
	}, spends)
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// bubbleGoroutines counts the goroutines on the fake clock, once they are all blocked.
func bubbleGoroutines() int {
	synctest.Wait()
	stacks := make([]byte, 1<<20)
	return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("(durable), synctest bubble"))
}
