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
// On a real store, the tests that load the machine are named heavy/..., and the
// others mostly wait. To test several stores at once, run the two kinds apart,
// with -run /heavy and -skip /heavy.
//
// One part puts the client 40 ms and 250 ms from the store.
//
// The model tests use a fixed seed. The flags -rapid.seed and -rapid.checks
// vary and lengthen them.
package backendtest

import (
	"context"
	"net"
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

	// SingleRequest says that Enqueue makes a claim with one request, and that
	// the store carries it out even if the client has reconnected since. The
	// tests of late requests and lost replies then check that the claim was
	// made, before they check that it goes.
	SingleRequest bool

	// ShowsExpiry says that Queue sets [backend.Entry.Expires], so that the suite
	// fails if it is zero. Where it is not zero, the suite checks it either way.
	ShowsExpiry bool

	// Edits says that sessions are a [backend.Editor], so that the suite fails if
	// they are not. Where they are, the suite tests that either way.
	Edits bool

	// WatchesGroups says that Watch reports a member's claim that is granted or
	// removed, and a value that an Editor has changed.
	WatchesGroups bool

	// FakeClock says that the store lives in this process, and works inside
	// [testing/synctest]. Each test then runs on a fake clock, and the suite
	// adds the tests of dsync's own logic, which is the same on every store.
	FakeClock bool
}

const (
	shortTTL = 3 * time.Second  // for tests that wait for renewal or expiry
	longTTL  = 40 * time.Second // for tests in which neither may play a part

	patience = 15 * time.Second         // bounds a wait on which no promise puts a bound
	promptly = time.Second              // what "at once" allows on a busy machine
	giveUp   = 2*time.Second + promptly // "within a second or two"
	moment   = 300 * time.Millisecond   // long enough for a polling waiter to show a wrong grant
)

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

	if s.FakeClock {
		allTests().runOnFakeClock(t, s)
	} else {
		allTests().runInRealTime(t, s)
	}
}
