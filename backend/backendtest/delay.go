package backendtest

import (
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

var delayTests = suite{
	core: []test{
		leaversShardsStayVacantForTheDelay,
		rollingRestartMovesNoOtherShard,
		strangerDoesNotGetReservedShards,
		liveNamesakeDoesNotGetReservedShards,
		leaveThatNobodySawReservesNothing,
	},
	coreTimed: []test{crashedWorkerGetsItsShardsBack},
}

const rebalanceDelay = 20 * time.Second

func (e *env) delayedFleet(n int) *fleet { return e.fleet(n, dsync.WithRebalanceDelay(rebalanceDelay)) }

// without returns l with w's shards vacant.
func (l layout) without(w *worker) layout {
	rest := slices.Clone(l)
	for _, i := range l.of(w) {
		rest[i] = nil
	}
	return rest
}

// inherits checks that heir gets the shards that leaver had, and that no others move.
func (f *fleet) inherits(before layout, leaver, heir *worker) {
	f.e.Helper()
	f.e.within(settleTime, "the heir to get the shards", func() bool {
		return slices.Equal(f.layout().of(heir), before.of(leaver))
	})
	f.moved(before, before.of(leaver))
}

func leaversShardsStayVacantForTheDelay(e *env) {
	f := e.delayedFleet(7)
	w, before := f.grow("a", "b", "c")
	f.stop(w[0])
	f.stays(rebalanceDelay-time.Millisecond, before.without(w[0]))
	f.hasOwners(w[0].client, before.without(w[0]))
	f.settles(settleTime, w[1], w[2])
	f.moved(before, before.of(w[0]))
}

// In the second round, each worker leaves before its own inheritance is as old as the delay.
func rollingRestartMovesNoOtherShard(e *env) {
	cases(e, map[string][]string{"names of their own": {"a", "b", "c"}, "one name": {"a", "a", "a"}}, func(e *env, names []string) {
		f := e.delayedFleet(8)
		workers, _ := f.grow(names...)
		for _, i := range []int{0, 1, 2, 1, 2, 0} {
			before, leaver := f.layout(), workers[i]
			f.stop(leaver)
			f.stays(promptly, before.without(leaver))
			workers[i] = f.start(leaver.name)
			f.inherits(before, leaver, workers[i])
			f.stays(promptly, f.layout())
		}
		f.stays(2*rebalanceDelay, f.layout())
	})
}

func strangerDoesNotGetReservedShards(e *env) {
	f := e.delayedFleet(6)
	w, before := f.grow("a", "b")
	f.stop(w[0])
	time.Sleep(promptly)
	stranger := f.start("stranger")
	time.Sleep(rebalanceDelay / 2)
	for _, i := range before.of(w[0]) {
		equal(e, "the call on a reserved shard", f.layout()[i], nil)
	}
	f.settles(rebalanceDelay/2+settleTime, w[1], stranger)
}

func liveNamesakeDoesNotGetReservedShards(e *env) {
	cases(e, map[string]int{"older": 1, "younger": 0}, func(e *env, leaver int) {
		f := e.delayedFleet(6)
		w, before := f.grow("same", "same", "other")
		f.stop(w[leaver])
		f.stays(rebalanceDelay/2, before.without(w[leaver]))
		f.inherits(before, w[leaver], f.start("same"))
	})
}

func leaveThatNobodySawReservesNothing(e *env) {
	f := e.delayedFleet(4)
	w, _ := f.grow("a")
	f.stop(w[0])
	f.settles(settleTime, f.start("b"))
}

// A worker that restarts at once finds its old self still in the group.
func crashedWorkerGetsItsShardsBack(e *env) {
	cases(e, map[string]time.Duration{"after its claims expired": 3 * e.ttl, "at once": 0}, func(e *env, down time.Duration) {
		f := e.delayedFleet(9)
		w, before := f.grow("a", "b", "c")
		f.crash(w[0])
		time.Sleep(down)
		heir := f.start("a")
		if down > 0 {
			f.inherits(before, w[0], heir)
		}
		f.settledAfter(e.ttl+settleTime, heir, w[1], w[2])
	})
}
