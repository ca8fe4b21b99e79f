package backendtest

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A test is named after its function.
type test func(*env)

func (f test) name() string {
	name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
	return name[strings.LastIndexByte(name, '.')+1:]
}

// A suite is the tests of one concept, sorted by what they need.
type suite struct {
	// These exercise the store, so they run on every store. In real time each
	// kind has a phase of its own, so that tests which load the machine cannot
	// starve those which watch a clock.
	quick []test // a few requests each
	heavy []test // as many requests as the machine can make
	timed []test // mostly waiting
	alone []test // mostly waiting, for several clients that all reconnect at once

	// These would do the same on every store, so they run only on the fake clock.
	core      []test // renewal and expiry play no part
	coreTimed []test // they wait for renewal or expiry
}

func allTests() (all suite) {
	// Those that wait longest come first, so that the others run meanwhile.
	for _, part := range []suite{
		expiryTests, editTests, orphanTests, lossTests, rebalanceTests, groupTests, jobRetryTests,
		contextTests, fencingTests, electionTests, blipTests, shutdownTests,
		releaseTests, rateTests, quotaTests, spendTests, cellTests, evictTests, modelTests, sessionTests, renewalTests, exclusionTests,
		fairnessTests, keyTests, onceTests, doTests, syncTests, multiTests, distanceTests,
		maxHoldTests, valueTests, priorityTests, shardTests, delayTests, jobTests, jobRecordTests, latchTests,
	} {
		all.quick = append(all.quick, part.quick...)
		all.heavy = append(all.heavy, part.heavy...)
		all.timed = append(all.timed, part.timed...)
		all.alone = append(all.alone, part.alone...)
		all.core = append(all.core, part.core...)
		all.coreTimed = append(all.coreTimed, part.coreTimed...)
	}
	return all
}

// runOnFakeClock runs every test, each in a bubble of its own.
func (all suite) runOnFakeClock(t *testing.T, s Store) {
	run := func(tests []test, ttl time.Duration) {
		for _, f := range tests {
			t.Run(f.name(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { f(newEnv(t, s, ttl, func() {})) })
			})
		}
	}
	run(slices.Concat(all.quick, all.heavy, all.core), longTTL)
	run(slices.Concat(all.timed, all.alone, all.coreTimed), shortTTL)
}

// runInRealTime runs the tests that exercise the store, several at a time.
func (all suite) runInRealTime(t *testing.T, s Store) {
	var running sync.WaitGroup
	defer running.Wait()
	phase := func(prefix string, tests []test, width int, ttl, apart time.Duration) {
		slots := make(chan struct{}, width)
		for _, f := range tests {
			slots <- struct{}{}
			// t.Parallel would tie the time taken to the -parallel flag.
			started := make(chan bool, 1)
			running.Go(func() {
				idle := sync.OnceFunc(func() { <-slots })
				defer idle()
				defer close(started)
				t.Run(prefix+f.name(), func(t *testing.T) {
					started <- true
					f(newEnv(t, s, ttl, idle))
				})
			})
			if <-started { // the -run flag may have left it out
				time.Sleep(apart)
			}
		}
		for range width {
			slots <- struct{}{}
		}
	}
	phase("", all.quick, 12, longTTL, 0)
	phase("heavy/", all.heavy, 3, longTTL, 0)
	// Connecting is heavy too, where the server starts a process for it.
	phase("", all.timed, 10, shortTTL, 250*time.Millisecond)
	phase("", all.alone, 1, shortTTL, 0)
}
