package kubernetes_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// intercepted returns a client whose requests all go through f.
func (c cluster) intercepted(t *testing.T, f func(*http.Request, http.RoundTripper) (*http.Response, error), opts ...dsync.ClientOption) *dsync.Client {
	config := c.config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return f(r, next) })
	})
	return newClient(t, newBackend(t, config), opts...)
}

func (c cluster) testPause(t *testing.T) {
	const ttl = 6 * time.Second
	l := lock(t, c.client(t, dsync.WithTTL(ttl), dsync.WithOwner("paused")), "k")
	line := storetest.Line(t, "k", c.client(t, dsync.WithTTL(ttl)))
	time.Sleep(ttl / 6) // the first renewal falls in the pause
	func() {
		c.Pause()
		defer c.Resume()
		storetest.Keeps(t, l, ttl*3/10)
	}()
	storetest.Keeps(t, l, ttl*2/3)
	storetest.PassDown(t, l, line...)
}

func (c cluster) testRestart(t *testing.T) {
	const ttl = 40 * time.Second
	holder := c.client(t, dsync.WithTTL(ttl), dsync.WithOwner("restarted"))
	l := lock(t, holder, "k")
	line := storetest.Line(t, "k", c.client(t, dsync.WithTTL(ttl)))
	before := lock(t, holder, "released")
	storetest.Check(t, before.Release())

	c.Kill()
	// This waiter meets the server as it starts, when it refuses everyone.
	early := storetest.Wait(t, holder, "released")
	c.Start()
	after := early.Lease(t)
	if releaseAtEnd(t, after); after.Token() <= before.Token() {
		t.Errorf("token %d came after %d", after.Token(), before.Token())
	}
	c.awaitRenewal(t, "restarted")
	storetest.Check(t, l.Err())
	storetest.PassDown(t, l, line...)
}

func (c cluster) testRotatedToken(t *testing.T) {
	const ttl = 3 * time.Second
	var refusals atomic.Int64
	l := lock(t, c.intercepted(t, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusUnauthorized {
			refusals.Add(1)
		}
		return resp, err
	}, dsync.WithTTL(ttl)), "k")
	line := storetest.Line(t, "k", c.client(t, dsync.WithTTL(ttl)))
	old := readFile(t, c.TokenFile)
	c.RotateToken()
	storetest.Eventually(t, "the server to refuse the old token", func() bool {
		storetest.Keeps(t, l, 200*time.Millisecond)
		return c.Refuses(old)
	})
	storetest.Keeps(t, l, ttl)
	storetest.PassDown(t, l, line...)
	if refusals.Load() == 0 {
		t.Error("the client never met a refusal")
	}
}

func (c cluster) testDeletedByHand(t *testing.T) {
	first := lock(t, c.client(t, dsync.WithOwner("first"), dsync.WithTTL(3*time.Second)), "k")
	c.Must(http.MethodDelete, testkubernetes.Leases+"/"+c.lease(t, "dsync.key.", "first").Metadata.Name, "")
	if second := lock(t, c.client(t), "k"); second.Token() <= first.Token() {
		t.Errorf("token %d came after %d", second.Token(), first.Token())
	}
	storetest.Receive(t, "the first holder to be told", first.Context().Done())
}

func (c cluster) testRefusalCutShort(t *testing.T) {
	lock(t, c.client(t), "k")
	var cut atomic.Bool
	client := c.intercepted(t, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusConflict && !cut.Swap(true) {
			resp.Body.Close()
			resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		return resp, err
	})
	if _, err := dsync.NewMutex(client, "k").TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) || !cut.Load() {
		t.Errorf("got %v, want ErrBusy after a conflict whose reply broke off", err)
	}
}

func (c cluster) testDeadHolder(t *testing.T) {
	const ttl = 2 * time.Second
	var dead atomic.Bool
	l := lock(t, c.intercepted(t, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if dead.Load() {
			return nil, errors.New("the holder has died")
		}
		return next.RoundTrip(r)
	}, dsync.WithTTL(ttl), dsync.WithOwner("dead")), "k")
	dead.Store(true)
	time.Sleep(ttl + 7*time.Second)
	c.lease(t, "dsync.session.", "dead") // nobody has cleared it up
	next, err := dsync.NewMutex(c.client(t), "k").TryAcquire(t.Context())
	storetest.Check(t, err)
	releaseAtEnd(t, next)
	if next.Token() <= l.Token() {
		t.Errorf("token %d came after %d", next.Token(), l.Token())
	}
}

// testServerTime checks the stamp by which a newcomer tells a dead holder from one that has held for long.
func (c cluster) testServerTime(t *testing.T) {
	const ttl = 6 * time.Second // renewals are then over a second apart, which is the stamp's grain
	l := lock(t, c.client(t, dsync.WithTTL(ttl), dsync.WithOwner("stamped")), "k")
	var last time.Time
	for start := time.Now(); time.Since(start) < ttl+6*time.Second; {
		fields := c.awaitRenewal(t, "stamped").Metadata.ManagedFields
		if len(fields) != 1 || !fields[0].Time.After(last) {
			t.Fatalf("after a renewal at %v, the next has the managedFields %v", last, fields)
		}
		last = fields[0].Time.Time
	}
	if _, err := dsync.NewMutex(c.client(t), "k").TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) {
		t.Errorf("a newcomer got %v, want ErrBusy", err)
	}
	storetest.Check(t, l.Release())
}

func (c cluster) testRetryAfter(t *testing.T) {
	var (
		mu       sync.Mutex
		shedding bool
		creates  []time.Time
	)
	client := c.intercepted(t, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		shed := false
		if shedding && r.Method == http.MethodPost {
			creates = append(creates, time.Now())
			shed = len(creates) <= 2
		}
		mu.Unlock()
		if shed {
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"2"}},
				Body: io.NopCloser(strings.NewReader("Too many requests, please try again later."))}, nil
		}
		return next.RoundTrip(r)
	}, dsync.WithTTL(3*time.Second))
	held := lock(t, client, "held")
	mu.Lock()
	shedding = true
	mu.Unlock()
	lock(t, client, "k")
	storetest.Check(t, held.Err()) // the wait, which is longer than the TTL, has not held up the renewals

	mu.Lock()
	defer mu.Unlock()
	if len(creates) != 3 || creates[1].Sub(creates[0]) < 2*time.Second || creates[2].Sub(creates[1]) < 2*time.Second {
		t.Errorf("the requests came at %v, want three that are 2 s apart", creates)
	}
}
