package sim

import (
	"strings"
	"sync"
	"testing/synctest"
	"time"
)

// A script is the whole life of a world that has one Job or one Latch.
type script string

const (
	noScript   script = ""
	shortJob   script = "a job"
	longJob    script = "a job for weeks"
	crowdedJob script = "a job with 100 replicas"
	batches    script = "a latch"
	largeBatch script = "a latch with 1,000 parts"
)

// scriptSeeds is the number above which each seed has a script.
const scriptSeeds = 1_000_000

func (p *plan) chooseScript(d *dice) {
	p.crowd, p.large, p.fleet, p.traffic, p.ttl = false, false, noFleet, mixed, 5*time.Second
	switch n := p.seed - scriptSeeds; {
	case n%1000 == 1:
		p.script, p.large = crowdedJob, true
	case n%1000 == 2:
		p.script, p.large = largeBatch, true
	case n%16 == 3:
		p.script, p.ttl = longJob, 24*time.Minute
	case n%2 == 1:
		p.script = shortJob
	default:
		p.script = batches
	}
	if p.askedTTL, p.length, p.skew = p.ttl, time.Minute, 0; p.clockless {
		p.skew = pick(d, 0, 250*ms, 2*p.ttl, 2*p.ttl)
	}
}

func (w *world) runScript() {
	if w.script == batches || w.script == largeBatch {
		w.runLatch()
	} else {
		newJob(w).live()
	}
	var closing sync.WaitGroup
	for _, c := range w.clients {
		closing.Go(func() { _ = c.Close() })
	}
	closing.Wait()
	time.Sleep(longestHang)
	synctest.Wait()
	if left := bubbleStacks(); len(left) > 0 {
		w.fail(shuttingDown, w.now(), nil, "", "goroutines remain after Shutdown:\n%s", strings.Join(left, "\n\n"))
	}
	for _, check := range w.checks {
		check()
	}
}

// addClient opens a client that behaves well and has no plan to stop.
func (w *world) addClient(faults bool) *client {
	c := newClient(w)
	if c.rough, c.stopAt, c.link.faults = false, never, nil; faults {
		c.link.planFaults()
	}
	w.locked(func() { w.clients = append(w.clients, c) })
	c.open()
	return c
}
