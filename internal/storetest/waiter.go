package storetest

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync"
)

// A Waiter is a call of Acquire that runs in the background.
type Waiter struct {
	done  chan struct{} // closed once the rest is set
	lease *dsync.Lease
	err   error
	at    time.Time
}

// Wait starts to acquire the Mutex on key.
func Wait(t *testing.T, c *dsync.Client, key string) *Waiter {
	w := &Waiter{done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.lease, w.err = dsync.NewMutex(c, key).Acquire(t.Context())
		w.at = time.Now()
	}()
	t.Cleanup(func() { <-w.done }) // the end of t.Context stops it
	return w
}

// Result waits for what Acquire returns.
func (w *Waiter) Result(t *testing.T) (*dsync.Lease, error) {
	t.Helper()
	Receive(t, "a waiter's turn", w.done)
	return w.lease, w.err
}

// Lease waits for the grant.
func (w *Waiter) Lease(t *testing.T) *dsync.Lease {
	t.Helper()
	l, err := w.Result(t)
	Check(t, err)
	return l
}

// StillWaits ends the test if Acquire has returned.
func (w *Waiter) StillWaits(t *testing.T) {
	t.Helper()
	select {
	case <-w.done:
		t.Fatalf("a waiter returned out of turn, with the error %v", w.err)
	default:
	}
}

// Line queues a waiter for each client, in order, behind the one holder of key.
func Line(t *testing.T, key string, clients ...*dsync.Client) []*Waiter {
	t.Helper()
	waiters := make([]*Waiter, len(clients))
	for i, c := range clients {
		waiters[i] = Wait(t, c, key)
		Queued(t, c, key, i+2)
	}
	return waiters
}

// PassDown releases l and checks that the waiters are granted one at a time, in
// order and with rising tokens. It releases their leases too.
func PassDown(t *testing.T, l *dsync.Lease, waiters ...*Waiter) {
	t.Helper()
	for i, w := range waiters {
		for _, behind := range waiters[i:] {
			behind.StillWaits(t)
		}
		Check(t, l.Release())
		l = w.follows(t, l)
	}
	Check(t, l.Release())
}

// PassEach is [PassDown] for leases on different keys, each with one waiter. It releases
// them all first, so that waiters which poll are served by the same few polls.
func PassEach(t *testing.T, leases []*dsync.Lease, waiters []*Waiter) {
	t.Helper()
	for i, l := range leases {
		waiters[i].StillWaits(t)
		Check(t, l.Release())
	}
	for i, l := range leases {
		Check(t, waiters[i].follows(t, l).Release())
	}
}

// follows returns the waiter's lease, and checks that its token is above that of l.
func (w *Waiter) follows(t *testing.T, l *dsync.Lease) *dsync.Lease {
	t.Helper()
	next := w.Lease(t)
	if next.Token() <= l.Token() {
		t.Errorf("token %d came after %d", next.Token(), l.Token())
	}
	return next
}
