package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// A sample is one run.
type sample struct {
	rate              float64 // acquisitions or decisions a second
	p50, p99, longest float64 // waits, in ms
	fairness          float64 // Jain's index over clients
	requests, allocs  float64 // for each of those
}

// A runner is one goroutine of a run.
type runner struct {
	lock   lock
	inside *atomic.Int32 // holders of its key
	tally
}

// cycle locks and unlocks once, with a new context, as the handler of a request would.
func (r *runner) cycle(w workload) (wait time.Duration) {
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	asked := time.Now()
	unlock, err := r.lock(ctx)
	wait = time.Since(asked)
	must(err)
	if int(r.inside.Add(1)) > max(w.permits, 1) {
		panic("two holders overlap")
	}
	w.work()
	r.inside.Add(-1)
	must(unlock())
	return wait
}

// A rig is a contender's clients, connected for a workload. It serves any number of runs.
type rig struct {
	who     contender
	w       workload
	clients []client
	runners []runner
}

// connect returns a rig whose goroutines lock key, unless each has its own. The caller must close it.
func connect(who contender, w workload, key string) *rig {
	r := &rig{who, w, make([]client, w.clients), make([]runner, w.clients*w.goroutines)}
	connected := false
	defer func() {
		if !connected {
			r.close()
		}
	}()
	holders := new(atomic.Int32)
	each(w.clients, 8, func(i int) {
		r.clients[i] = who.connect(w)
		for j := range w.goroutines {
			key, inside := key, holders
			if w.ownKeys {
				key, inside = newKey(), new(atomic.Int32)
			}
			r.runners[i*w.goroutines+j] = runner{lock: r.clients[i].lock(key), inside: inside}
		}
	})
	for i := 0; i < len(r.runners); i += w.goroutines {
		r.runners[i].cycle(w) // opens the client's session
	}
	connected = true
	return r
}

func (r *rig) close() {
	each(len(r.clients), 32, func(i int) {
		if c := r.clients[i]; c.close != nil {
			c.close()
		}
	})
}

// A run settles, is measured, and then lets its last waiters have the lock.
const (
	settling int32 = iota
	measured
	draining
)

// settlingGrants returns how many grants a run makes before it is measured. When hundreds of
// waiters join at once, some locks grant nothing for a second, which is not their steady rate.
// And a client's first waits may open connections.
func (w workload) settlingGrants() int64 { return int64(max(32, 3*w.clients)) }

// A progress says how far a run has come.
type progress struct {
	phase  atomic.Int32
	grants atomic.Int64 // while it settles
}

// run measures for the length of window, after at least a fifth as long to settle.
func (r *rig) run(window time.Duration) sample { return r.runWatched(window, func() {}) }

// runWatched is like run, and calls atEdge when the measured time begins and when it ends.
func (r *rig) runWatched(window time.Duration, atEdge func()) sample {
	for i := range r.runners {
		r.runners[i].tally = tally{waits: make([]time.Duration, 0, 1<<17/len(r.runners))}
	}
	runtime.GC()
	requests := r.who.requests()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var running group
	var total atomic.Int64
	var p progress
	for i := range r.runners {
		running.Go(func() {
			defer p.grants.Add(r.w.settlingGrants()) // a runner that fails must not leave the run settling
			total.Add(r.runners[i].loop(r.w, &p))
		})
	}
	for time.Sleep(window / 5); p.grants.Load() < r.w.settlingGrants(); {
		time.Sleep(window / 20)
	}
	atEdge()
	begin := time.Now()
	p.phase.Store(measured)
	time.Sleep(window)
	p.phase.Store(draining)
	took := time.Since(begin)
	atEdge()
	running.Wait()
	runtime.ReadMemStats(&after)

	tallies := make([]tally, len(r.runners))
	for i, one := range r.runners {
		tallies[i] = one.tally
	}
	s := summarize(r.who.name, tallies, r.w.goroutines, took)
	s.requests = float64(r.who.requests()-requests) / float64(total.Load())
	s.allocs = float64(after.Mallocs-before.Mallocs) / float64(total.Load())
	return s
}

// loop cycles until the run is draining, and tallies the cycles that end once it has settled.
func (r *runner) loop(w workload, p *progress) (cycles int64) {
	for {
		wait := r.cycle(w)
		cycles++
		switch p.phase.Load() {
		case settling:
			p.grants.Add(1)
		case measured:
			r.waits = append(r.waits, wait)
			r.calls++
		case draining:
			r.waits = append(r.waits, wait) // or starvation would not show
			return cycles
		}
	}
}

// A tally is what one goroutine did in a run.
type tally struct {
	waits []time.Duration
	calls int // within the measured time
}

// summarize returns the rate, the fairness and the waits of a run that took so long.
// The tallies come client by client, with perClient of them for each.
func summarize(name string, tallies []tally, perClient int, took time.Duration) sample {
	var waits []time.Duration
	var sum, squares float64
	for client := range slices.Chunk(tallies, perClient) {
		share := 0.0
		for _, t := range client {
			waits, share = append(waits, t.waits...), share+float64(t.calls)
		}
		sum, squares = sum+share, squares+share*share
	}
	if slices.Sort(waits); len(waits) == 0 {
		panic(fmt.Sprint(name, " finished no call"))
	}
	ms := func(quantile float64) float64 { return waits[int(quantile*float64(len(waits)-1))].Seconds() * 1000 }
	return sample{
		rate: sum / took.Seconds(), fairness: sum * sum / (float64(len(tallies)/perClient) * squares),
		p50: ms(0.5), p99: ms(0.99), longest: ms(1),
	}
}
