package main

import (
	"context"
	"log"
	"slices"
	"time"
)

// patience is how long one step of a measurement may take, beyond its planned length.
const patience = 30 * time.Second

// A result is what one contender did in a cell.
type result struct {
	contender
	samples []sample // none if it failed
	failure error
}

// A cell is a workload on a store.
type cell struct {
	store    store
	workload workload
	distant  bool // measured through a relay that delays
	results  []result
}

func (who contender) takesPart(workload string) bool {
	return only.wants(contenderPart, who.name) && (who.only == nil || slices.Contains(who.only, workload))
}

// measureCell returns c with the results of the contenders that take part in it.
func (p plan) measureCell(c cell, contenders []contender) cell {
	var rigs []*rig
	for _, who := range contenders {
		if who.takesPart(c.workload.name) && (who.role != variant || !c.distant) {
			r, err := attempt(patience, func(context.Context) *rig { return connect(who, c.workload, newKey()) })
			rigs, c.results = append(rigs, r), append(c.results, result{contender: who, failure: err})
		}
	}
	window := p.window
	if c.workload.crowded() {
		window = p.long()
	}
	// A run ends when its last waiter has had the lock, which takes some locks seconds.
	allowance := time.Duration(p.repeats) * p.long()
	c.takeTurns(p.repeats, allowance, func(i int) sample { return rigs[i].run(window) })
	_, err := attempt(patience, func(context.Context) bool {
		rigs = slices.DeleteFunc(rigs, func(r *rig) bool { return r == nil })
		each(len(rigs), len(rigs), func(i int) { rigs[i].close() })
		return true
	})
	if err != nil {
		log.Printf("Closing the clients of %s: %v", c.name(), err)
	}
	return c
}

// takeTurns fills in the results, given a way to measure the one at an index. Each round starts
// with another contender. One that has failed, or has used up its allowance, gets no more turns.
func (c cell) takeTurns(rounds int, allowance time.Duration, measure func(int) sample) {
	spent := make([]time.Duration, len(c.results))
	for round := range rounds {
		for turn := range c.results {
			i := (turn + round) % len(c.results)
			r := &c.results[i]
			if r.failure != nil || spent[i] >= allowance {
				continue
			}
			began := time.Now()
			s, err := attempt(allowance+patience, func(context.Context) sample { return measure(i) })
			spent[i] += time.Since(began)
			if r.samples = append(r.samples, s); err != nil {
				r.samples, r.failure = nil, err
			}
		}
	}
}

// warmUp gives a new server some load, since ZooKeeper is slow until the JVM has compiled it.
func (p plan) warmUp(s *server) {
	_, err := attempt(patience+8*p.window, func(context.Context) bool {
		contenders := slices.DeleteFunc(s.contenders(), func(who contender) bool { return who.role == variant })
		for _, who := range contenders {
			r := connect(who, p.workload("parallel"), "")
			defer r.close()
			r.run(6 * p.window / time.Duration(len(contenders)))
		}
		return true
	})
	if err != nil {
		log.Printf("Warming up: %v", err)
	}
}
