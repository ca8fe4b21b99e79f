package storetest

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
)

// IdleLeasesCostNoMore checks that 1,000 idle leases take the requests and
// goroutines of one. requests reads the server's own counter. It counts the
// goroutines of the process, so t must not be parallel.
func IdleLeasesCostNoMore(t *testing.T, url string, requests func() int) {
	const (
		ttl      = 2 * time.Second
		renewals = 4 // in a TTL
	)
	c := Open(t, url, dsync.WithTTL(ttl))
	leases := []*dsync.Lease{Lock(t, c, "0")}
	measure := func() (sent, goroutines int) {
		before := requests()
		goroutines = runtime.NumGoroutine()
		for range 10 { // the least, since a renewal under way has some of its own
			Keeps(t, leases[len(leases)-1], ttl/10)
			goroutines = min(goroutines, runtime.NumGoroutine())
		}
		return requests() - before, goroutines
	}
	fewSent, fewGoroutines := measure()
	for i := 1; i < 1000; i++ {
		leases = append(leases, Lock(t, c, strconv.Itoa(i)))
	}
	manySent, manyGoroutines := measure()

	t.Logf("in %d renewals, 1 lease: %d requests, %d goroutines; 1,000 leases: %d requests, %d goroutines",
		renewals, fewSent, fewGoroutines, manySent, manyGoroutines)
	// The edges of a window may leave it one renewal short, or one over.
	if fewSent < renewals-1 || manySent*(renewals-1) > fewSent*(renewals+1) {
		t.Errorf("requests went from %d to %d", fewSent, manySent)
	}
	if manyGoroutines > fewGoroutines {
		t.Errorf("goroutines went from %d to %d", fewGoroutines, manyGoroutines)
	}
	for _, l := range leases {
		Check(t, l.Release())
	}
}

// ReleaseWakesOne checks that each release of a Mutex notifies one waiter.
// watches and notifications read the server's own counters.
func ReleaseWakesOne(t *testing.T, url string, watches, notifications func() int) {
	const n = 16
	l := Lock(t, Open(t, url), "k")
	clients := make([]*dsync.Client, n)
	for i := range clients {
		clients[i] = Open(t, url)
	}
	waiters := Line(t, "k", clients...)
	Eventually(t, "every waiter to watch", func() bool { return watches() >= n })

	before := notifications()
	PassDown(t, l, waiters...)
	Eventually(t, "a notification for each waiter", func() bool { return notifications()-before >= n })
	if got := notifications() - before; got != n {
		t.Errorf("%d hand-overs sent %d notifications", n, got)
	}
}
