// Package backendtest is the conformance suite: a backend that passes [Run]
// keeps the contract of package backend, and dsync keeps its promises on it.
//
//	func TestConformance(t *testing.T) {
//		backendtest.Run(t, backendtest.Store{
//			Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
//				return mystore.New(n.Route(addr))
//			},
//		})
//	}
//
// The model tests use a fixed seed. The flags -rapid.seed and -rapid.checks
// vary and lengthen them.
package backendtest

import (
	"context"
	"net"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync/backend"
)

// A Network is one client's path to the store, on which the suite makes faults.
type Network interface {
	// Route returns the address to use in place of the server's addr.
	Route(addr string) string

	// Dial connects to the server at addr, for clients that discover addresses.
	Dial(ctx context.Context, network, addr string) (net.Conn, error)
}

// A Store describes the store under test.
type Store struct {
	// Connect returns a backend for one client, always of the same store. It is
	// called concurrently, and about 60 clients may be open at once. The suite
	// closes the backend, before any clean-up that Connect registers with t.
	//
	// Either all of the backend's traffic goes through n or none does. If none
	// does, the suite makes the same faults around the calls to its sessions.
	Connect func(t *testing.T, n Network) backend.Backend

	// Unordered says that the store keeps no waiting claims, and so grants
	// them in no particular order.
	Unordered bool

	// Uncounted says that cells, and semaphores of a size above 1, fail with
	// [errors.ErrUnsupported].
	Uncounted bool

	// Residue, if set, counts the items of raw state that the store has for
	// keys, claims and cells of the namespace. It leaves out what is kept once for
	// each namespace or session.
	Residue func(t *testing.T, namespace string) int

	// ManyKeys is how many keys are each used once to show that they leave no
	// state. Zero means 2,000.
	ManyKeys int
}

const (
	shortTTL = 3 * time.Second  // for tests that wait for renewal or expiry
	longTTL  = 40 * time.Second // for tests in which neither may play a part

	patience = 15 * time.Second         // bounds a wait on which no promise puts a bound
	promptly = time.Second              // what "at once" allows on a busy machine
	giveUp   = 2*time.Second + promptly // "within a second or two"
	moment   = 300 * time.Millisecond   // long enough for a polling waiter to show a wrong grant
)

// A test is named after its function.
type test func(*env)

func (f test) name() string {
	name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
	return name[strings.LastIndexByte(name, '.')+1:]
}

// A suite is the tests of one concept. Each kind runs in a phase of its own,
// so that those which load the machine cannot starve those which watch a clock.
type suite struct {
	quick []test // a few requests each
	heavy []test // as many requests as the machine can make
	timed []test // mostly waiting
	alone []test // mostly waiting, for several clients that all reconnect at once
}

// Run tests the store. It checks that no goroutine is left behind, so start
// servers before it, and run nothing in parallel with it.
func Run(t *testing.T, s Store) {
	if s.Connect == nil {
		t.Fatal("backendtest: Store.Connect is nil")
	}
	before := goleak.IgnoreCurrent()
	defer func() {
		// A store's client library may take a few seconds to notice that it is closed.
		for start := time.Now(); goleak.Find(before) != nil && time.Since(start) < patience; {
		}
		goleak.VerifyNone(t, before)
	}()

	var all suite
	for _, part := range []suite{
		sessionTests, renewalTests, expiryTests, modelTests, exclusionTests, lossTests, blipTests, fencingTests,
		orphanTests, fairnessTests, contextTests, releaseTests, doTests, syncTests, electionTests,
		shutdownTests, evictTests, keyTests, cellTests, rateTests, onceTests, multiTests,
	} {
		all.quick = slices.Concat(all.quick, part.quick)
		all.heavy = slices.Concat(all.heavy, part.heavy)
		all.timed = slices.Concat(all.timed, part.timed)
		all.alone = slices.Concat(all.alone, part.alone)
	}

	var running sync.WaitGroup
	defer running.Wait()
	phase := func(tests []test, width int, ttl, apart time.Duration) {
		slots := make(chan struct{}, width)
		for _, f := range tests {
			slots <- struct{}{}
			time.Sleep(apart)
			// t.Parallel would tie the time taken to the -parallel flag.
			running.Go(func() {
				idle := sync.OnceFunc(func() { <-slots })
				defer idle()
				t.Run(f.name(), func(t *testing.T) { f(newEnv(t, s, ttl, idle)) })
			})
		}
		for range width {
			slots <- struct{}{}
		}
	}
	phase(all.quick, 12, longTTL, 0)
	phase(all.heavy, 3, longTTL, 0)
	// Connecting is heavy too, where the server starts a process for it.
	phase(all.timed, 6, shortTTL, 250*time.Millisecond)
	phase(all.alone, 1, shortTTL, 0)
}
