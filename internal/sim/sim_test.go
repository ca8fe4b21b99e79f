package sim

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seedCount   = flag.Int("seeds", 0, "run seeds 1 to `N` (default 200, or 25 with -short)")
	onlyFleets  = flag.Bool("fleets", false, "skip the seeds that have no fleet of workers")
	onlyScripts = flag.Bool("scripts", false, "run only the seeds that have a job or a latch, as many as -seeds says")
	onlyRecords = flag.Bool("records", false, "run only the seeds on a store of records, as many as -seeds says")
	enough      = flag.Int("operations", 0, "run seeds of every kind until they have made `N` operations")
	parts       = flag.Uint64("parts", 1, "with -operations, deal the seeds to `N` processes")
	ownPart     = flag.Uint64("part", 0, "which of those processes this is, from 0")
	oneSeed     = flag.Uint64("seed", 0, "replay seed `S` until it fails, at most 100 times")
)

const (
	replays     = 100
	fullReports = 3 // later failures get one line each

	progressEvery = 2000 // runs

	// stuckAfter is real time. The fake clock stops while a goroutine spins or
	// waits for a mutex, so only the real one can notice that.
	stuckAfter = time.Minute
)

func TestSimulation(t *testing.T) {
	// This makes a stack show the label that simulate sets.
	t.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tracebacklabels=1")
	var runs, failed, operations int
	byMethod := make(map[string]int)
	broken, excepted := make(map[promise]int), make(map[exception]int)
	for _, seed := range seeds() {
		if *enough > 0 && operations >= *enough {
			break
		}
		w := simulate(t, seed)
		runs++
		operations += len(w.calls)
		for _, c := range w.calls {
			byMethod[c.method.name]++
		}
		if runs%progressEvery == 0 {
			fmt.Printf("sim: %d runs and %d operations so far\n", runs, operations)
		}
		for e := range w.exceptions {
			excepted[e]++
		}
		if len(w.violations) == 0 {
			if *oneSeed != 0 && runs == replays {
				t.Logf("%s\n%s", w.plan, w.history(func(event) bool { return true }, len(w.events)))
			}
			continue
		}
		for _, p := range w.broken() {
			broken[p]++
		}
		if failed++; failed <= fullReports {
			t.Error(w.report())
		} else {
			t.Errorf("seed %d: %s", seed, w.violations[0])
		}
		if *oneSeed != 0 {
			break
		}
	}
	for _, p := range slices.Sorted(maps.Keys(broken)) {
		fmt.Printf("sim: %d seeds broke %s\n", broken[p], p)
	}
	for _, e := range slices.Sorted(maps.Keys(excepted)) {
		fmt.Printf("sim: a documented exception, in %d runs: %s\n", excepted[e], e)
	}
	if *enough > 0 {
		fmt.Printf("sim: operations by method: %v\n", byMethod)
	}
	fmt.Printf("sim: %d runs, %d operations, %d runs failed\n", runs, operations, failed)
}

// pastFaults are seeds outside the default ranges that have shown a fault in dsync.
var pastFaults = []uint64{
	1125,       // a campaign's timeout called a method of the caller's context
	1721, 3809, // Shards.Run outlived a Shutdown that came while it rejoined its group
	3244,             // calls of SetValue that had given up kept a later one from being stored
	3460,             // a claim whose removal had failed for two TTLs was left to expire
	3975,             // two rates multiplied a debt by their ratio, again and again
	9627,             // a try waited for a note that had outlived its rate
	17090,            // a TryLock that was giving back its lease was in no snapshot
	1000021,          // WithMaxHold replaced the outcome of a job that had returned
	1000137, 1000199, // a replica with a slow clock took over a job early
	2001540, // the last renewal that could save a lease lost a race with the one before it
}

func seeds() (list []uint64) {
	n := *seedCount
	switch {
	case *oneSeed != 0:
		return slices.Repeat([]uint64{*oneSeed}, replays)
	case *enough > 0:
		return everyKind()
	case n == 0 && testing.Short():
		n = 25
	case n == 0:
		n, list = 200, slices.Clone(pastFaults)
	}
	scripts, records := n/10, n/4
	switch {
	case *onlyScripts:
		scripts, records, n, list = n, 0, 0, nil
	case *onlyRecords:
		scripts, records, n, list = 0, n, 0, nil
	case *onlyFleets:
		scripts, records = 0, 0
	}
	for i := range records {
		list = append(list, uint64(recordSeeds+i+1))
	}
	for i := range scripts {
		list = append(list, uint64(scriptSeeds+i+1))
	}
	for i := range n {
		if seed := uint64(i + 1); !*onlyFleets || newWorld(seed).fleet != noFleet {
			list = append(list, seed)
		}
	}
	return list
}

// everyKind returns this process's seeds, with the kinds interleaved. Scripts and records get a
// small share, because they take several times as long for each operation.
func everyKind() (list []uint64) {
	const share = 16
	for seed := uint64(1); seed < scriptSeeds; seed++ {
		if seed/share%*parts != *ownPart {
			continue
		}
		if list = append(list, seed); seed%share == 0 {
			list = append(list, scriptSeeds+seed/share, recordSeeds+seed/share)
		}
	}
	return list
}

// simulate runs one seed, and returns its world with any violations in it.
func simulate(t *testing.T, seed uint64) (w *world) {
	w = newWorld(seed)
	watchdog := time.AfterFunc(stuckAfter, func() {
		w.mu.Lock()
		fmt.Printf("seed %d: %s: a goroutine spins or is stuck on a mutex\n%s\n%s\n%s\n%s\n", seed, liveness,
			replayCommand(seed), w.plan, w.history(func(event) bool { return true }, historyLines), allStacks())
		os.Exit(1)
	})
	defer watchdog.Stop()
	defer func() {
		// synctest panics if goroutines remain. The world has usually said why.
		switch p := recover(); {
		case p == nil:
		case !strings.HasPrefix(fmt.Sprint(p), "deadlock"):
			panic(p)
		case len(w.violations) == 0:
			w.violations = append(w.violations, violation{promise: leftovers, text: fmt.Sprint(p)})
		}
	}()
	// If a goroutine's panic ends the process, its stack shows this label.
	pprof.Do(background, pprof.Labels("seed", fmt.Sprint(seed)), func(context.Context) {
		synctest.Test(t, func(*testing.T) { w.run() })
	})
	return w
}

func replayCommand(seed uint64) string {
	return fmt.Sprintf("replay: go test ./internal/sim -run Simulation -seed %d", seed)
}
