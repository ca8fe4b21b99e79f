package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

var rebalanceTests = suite{
	quick: []test{shardsAreSharedOutAndHandedBack},
	timed: []test{crashedWorkersShardsMove},
	core: []test{
		joinsAndLeavesMoveTheFewestShards,
		workersThatStartTogetherSettle,
		workersWithOneNameAreSeparate,
		workerWithAnotherCountTakesNothing,
	},
	coreTimed: []test{
		crashInTheMiddleOfARebalanceIsMended,
		flappingWorkerNeverSharesAShard,
		blipMovesNoShard,
		fleetRecoversFromAnOutageOfTheStore,
	},
}

// settleTime bounds a rebalance on the fake clock, once the workers can know of the change.
const settleTime = 2 * time.Second

func shardsAreSharedOutAndHandedBack(e *env) {
	if !e.edits() {
		c := e.client()
		e.is(c.shards(1).Run(e.timeout(patience), idleShard), errors.ErrUnsupported)
		e.lists(c, "")
		return
	}
	f := e.fleet(5)
	workers, alone := f.grow("a")
	a, b := workers[0], f.start("b")
	both := f.settles(patience, a, b)
	f.moved(alone, both.of(b))
	f.hasOwners(a.client, both)
	for _, i := range both.of(b) {
		e.is(context.Cause(alone[i].ctx), dsync.ErrPreempted)
	}
	f.stop(a)
	f.hasOwners(a.client, f.settles(patience, b))
	f.moved(both, both.of(a))
	f.stop(b)
	f.hasOwners(a.client, nil)
}

func crashedWorkersShardsMove(e *env) {
	f := e.fleet(4)
	workers, before := f.grow("a", "b")
	crashed, alive := workers[0], workers[1]
	f.crash(crashed)
	e.idle()
	f.settles(max(crashed.lastRenewal().ttl, e.ttl)+settleTime+giveUp, alive)
	f.moved(before, before.of(crashed))
	for _, i := range before.of(crashed) {
		e.is(context.Cause(before[i].ctx), dsync.ErrLost)
	}
}

func joinsAndLeavesMoveTheFewestShards(e *env) {
	cases(e, map[string]int{"one shard": 1, "more workers than shards": 3, "uneven": 13, "many": 60}, func(e *env, n int) {
		f := e.fleet(n)
		workers, before := f.grow("0")
		for i := 1; i < 6; i++ {
			newcomer := f.start(fmt.Sprint(i))
			newcomer.link().Delay(time.Duration(i) * 3 * time.Millisecond) // the workers read the group at different times
			workers = append(workers, newcomer)
			after := f.settles(settleTime, workers...)
			equal(e, "the newcomer's share", len(after.of(newcomer)), n/len(workers))
			f.moved(before, after.of(newcomer))
			before = after
		}
		for _, i := range []int{0, 4, 1, 0, 1} {
			leaver := workers[i]
			f.stop(leaver)
			workers = slices.Delete(workers, i, i+1)
			after := f.settles(settleTime, workers...)
			f.moved(before, before.of(leaver))
			before = after
		}
	})
}

func workersThatStartTogetherSettle(e *env) {
	f := e.fleet(20)
	var workers []*worker
	for i := range 7 {
		w := f.start(fmt.Sprint(i))
		w.link().Delay(time.Duration(i) * 5 * time.Millisecond)
		workers = append(workers, w)
	}
	f.hasOwners(workers[0].client, f.settledAfter(settleTime, workers...))
	if calls := len(f.history()); calls > 3*f.n { // joining one at a time would take 50
		e.Fatalf("the workers made %d calls for %d shards", calls, f.n)
	}
}

func workersWithOneNameAreSeparate(e *env) {
	f := e.fleet(6)
	workers, _ := f.grow("same", "same")
	a, b := workers[0], workers[1]
	onOneClient := f.startOn(a.client, "same")
	before := f.settles(settleTime, a, b, onOneClient)
	f.stop(a)
	f.settles(settleTime, b, onOneClient)
	f.moved(before, before.of(a))
}

func workerWithAnotherCountTakesNothing(e *env) {
	cases(e, map[string]int{"fewer": 2, "more": 6}, func(e *env, n int) {
		old, changed := e.fleet(4), e.fleet(n)
		old.work = slowToStop(giveUp)
		workers, before := old.grow("a")
		logging, logs := errorLog()
		newcomer := changed.start("new", logging)
		old.stays(giveUp, before)
		equal(e, "errors logged", logs.Len(), 1)

		// Once a has left, the newcomer is the oldest, but b still works under the old count.
		b := old.start("b")
		old.settles(patience, workers[0], b)
		workers[0].cancel()
		e.await("the newcomer to start", func() bool { return len(changed.history()) > 0 })
		old.mu.Lock()
		working := slices.ContainsFunc(old.calls, func(c *shardCall) bool { return !c.returned })
		old.mu.Unlock()
		equal(e, "whether work under the old count goes on", working, false)
		old.stop(b)
		changed.settles(settleTime, newcomer)
	})
}

// Each case crashes one worker at another step of a join or a leave.
func crashInTheMiddleOfARebalanceIsMended(e *env) {
	type crash struct {
		leave  bool
		victim int // among the workers, of which the last one joins or leaves
		after  time.Duration
	}
	crashes := make(map[string]crash)
	for _, after := range []time.Duration{15, 35, 60, 120, 150, 190} {
		for _, c := range []crash{{false, 0, 0}, {false, 2, 0}, {true, 0, 0}, {true, 2, 0}} {
			c.after = after * time.Millisecond
			crashes[fmt.Sprint(c.leave, c.victim, c.after)] = c
		}
	}
	cases(e, crashes, func(e *env, c crash) {
		f := e.fleet(7)
		f.work = slowToStop(100 * time.Millisecond)
		workers, _ := f.grow("a", "b")
		last := e.client()
		for _, slow := range []*client{workers[0].client, workers[1].client, last} {
			slow.link().Delay(5 * time.Millisecond)
		}
		workers = append(workers, f.startOn(last, "c"))
		alive := slices.Clone(workers)
		if c.leave {
			f.settles(settleTime, workers...)
			workers[2].cancel()
			alive = alive[:2]
		}
		time.Sleep(c.after)
		victim := workers[c.victim]
		f.crash(victim)
		f.settledAfter(e.ttl+settleTime, slices.DeleteFunc(alive, func(w *worker) bool { return w == victim })...)
		for _, w := range workers {
			_ = w.Close() // so that they do not run beside the later cases
		}
	})
}

func flappingWorkerNeverSharesAShard(e *env) {
	cases(e, outages, func(e *env, outage func(faults)) {
		f := e.fleet(8)
		f.work = slowToStop(e.ttl / 20)
		workers, _ := f.grow("a", "b", "c")
		for tenths := range time.Duration(15) { // from too short to lose a lease to longer than a TTL
			outage(workers[0].link())
			time.Sleep(e.ttl * tenths / 10)
			workers[0].heal()
			time.Sleep(e.ttl * (tenths%4 + 1) / 20)
		}
		f.settledAfter(e.ttl+settleTime, workers...)

		for i := range time.Duration(20) { // and now it leaves and joins
			f.stop(workers[0])
			workers[0] = f.startOn(workers[0].client, "a")
			time.Sleep(i * 15 * time.Millisecond)
		}
		f.hasOwners(workers[1].client, f.settledAfter(settleTime, workers...))
	})
}

func blipMovesNoShard(e *env) {
	e.ttl = blipTTL
	cases(e, outages, func(e *env, outage func(faults)) {
		f := e.fleet(4)
		workers, before := f.grow("a", "b")
		workers[0].blip(outage)
		f.stays(2*e.ttl, before)
	})
}

func fleetRecoversFromAnOutageOfTheStore(e *env) {
	f := e.fleet(7)
	workers, _ := f.grow("a", "b", "c")
	for _, w := range workers {
		w.drop()
	}
	time.Sleep(e.ttl)
	f.stays(e.ttl, make(layout, f.n))
	for _, w := range workers {
		w.heal()
	}
	f.settledAfter(e.ttl+settleTime, workers...)
}
