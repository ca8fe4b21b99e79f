package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync"
)

// A decision asks a rate for one token, and does not wait for it.
type decision func(context.Context) (admitted bool, err error)

// A rateClient stands for a process.
type rateClient struct {
	limit func(key string) decision
	close func()
}

// A limiter is a way to limit a rate.
type limiter struct {
	contender
	open func(dsync.Rate) rateClient
}

// A rateWorkload has every call admitted, or every call refused.
type rateWorkload struct {
	workload
	refused bool
}

var rateWorkloads = []rateWorkload{
	{workload: workload{name: "rate-one", clients: 1, goroutines: 1, ownKeys: true}},
	{workload: workload{name: "rate-keys", clients: 1, goroutines: 64, ownKeys: true}},
	{workload: workload{name: "rate-admitted", clients: 4, goroutines: 16}},
	{workload: workload{name: "rate-refused", clients: 4, goroutines: 16}, refused: true},
}

// rate returns a rate that no run can use up, or one that its first call uses up.
func (w rateWorkload) rate() dsync.Rate {
	if w.refused {
		return dsync.Rate{N: 1, Per: time.Hour, Burst: 1}
	}
	return dsync.Rate{N: 3_600_000, Per: time.Hour, Burst: 1_000_000_000}
}

func (s *server) limiters() []limiter {
	own := limiter{contender{name: "dsync", role: subject, requests: s.requests}, func(r dsync.Rate) rateClient {
		c := s.open()
		return rateClient{close: c.Close, limit: func(key string) decision {
			l := dsync.NewLimiter(c.Client, key, r)
			return func(ctx context.Context) (bool, error) {
				err := l.TryWait(ctx)
				if _, refused := errors.AsType[*dsync.RateError](err); refused {
					return false, nil
				}
				return err == nil, err
			}
		}}
	}}
	return append([]limiter{own}, s.ratePeers...)
}

func (p plan) measureRateCell(s store, w rateWorkload, running *server) cell {
	c := cell{store: s, workload: w.workload}
	limiters := slices.DeleteFunc(running.limiters(), func(l limiter) bool { return !l.takesPart(w.name) })
	for _, l := range limiters {
		c.results = append(c.results, result{contender: l.contender})
	}
	measure := func(i int) sample { return measureRate(limiters[i], w, p.long()) }
	c.takeTurns(1, time.Minute, measure)
	for i := range c.results {
		c.results[i].samples = nil // that round only warmed up
	}
	c.takeTurns(p.repeats, time.Duration(p.repeats)*time.Minute, measure)
	return c
}

// A caller is one goroutine of a run.
type caller struct {
	decide decision
	tally  // it has the wait of one call in timedEvery
}

// timedEvery keeps the cost of reading the clock out of the fastest runs.
const timedEvery = 16

func (c *caller) run(ctx context.Context, stop *atomic.Bool, name string, want bool) {
	var waits []time.Duration
	calls := 0
	for ; !stop.Load(); calls++ {
		if calls%timedEvery != 0 {
			expect(ctx, c.decide, name, want)
			continue
		}
		asked := time.Now()
		expect(ctx, c.decide, name, want)
		waits = append(waits, time.Since(asked))
	}
	c.waits, c.calls = waits, calls
}

func expect(ctx context.Context, decide decision, name string, want bool) {
	admitted, err := decide(ctx)
	must(err)
	if admitted != want {
		panic(fmt.Sprintf("%s: admitted is %t, and must be %t", name, admitted, want))
	}
}

func measureRate(who limiter, w rateWorkload, window time.Duration) sample {
	callers, key := make([]caller, 0, w.clients*w.goroutines), ""
	for range w.clients {
		c := who.open(w.rate())
		defer c.close()
		for range w.goroutines {
			fresh := key == "" || w.ownKeys
			if fresh {
				key = newKey()
			}
			decide := c.limit(key)
			expect(background, decide, who.name, fresh || !w.refused) // connects, and loads the script
			callers = append(callers, caller{decide: decide})
		}
	}
	run := func(length time.Duration) time.Duration {
		var running group
		var stop atomic.Bool
		began := time.Now()
		for i := range callers {
			running.Go(func() {
				ctx, cancel := context.WithCancel(background)
				defer cancel()
				callers[i].run(ctx, &stop, who.name, !w.refused)
			})
		}
		time.Sleep(length)
		stop.Store(true)
		running.Wait()
		return time.Since(began)
	}
	run(window / 5) // fills the pools

	runtime.GC()
	requests := who.requests()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	took := run(window)
	runtime.ReadMemStats(&after)

	tallies := make([]tally, len(callers))
	for i, c := range callers {
		tallies[i] = c.tally
	}
	s := summarize(who.name, tallies, w.goroutines, took)
	calls := s.rate * took.Seconds()
	s.requests, s.allocs = float64(who.requests()-requests)/calls, float64(after.Mallocs-before.Mallocs)/calls
	return s
}
