// Package pooltest checks how the SQL backends use their pools, under load and far
// from the server.
package pooltest

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

// A Suite is a server, and the backend to test on it.
type Suite struct {
	Server *testserver.Database
	New    func(*sql.DB) backend.Backend

	ConnectionID string // selects the server's number for the connection
}

// Run runs the checks side by side.
func (s Suite) Run(t *testing.T) {
	Session(t, s.New(s.Server.DB(t)), time.Second) // creates the tables
	for name, check := range map[string]func(*testing.T){
		"an abandoned request keeps its connection": s.abandoned,
		"the application cannot starve leases":      s.Starved,
		"a full pool replaces a silent connection":  s.silent,
		"hurried distant callers are served":        s.hurried,
		"batches answer for each claim":             s.batches,
		"a pool of one is warned of":                s.poolOfOne,
	} {
		var running sync.WaitGroup // t.Parallel would allow only one check for each core
		running.Go(func() { t.Run(name, check) })
		defer running.Wait()
	}
}

// Session returns a session of b, in a namespace of the test's own, renewed once.
func Session(t *testing.T, b backend.Backend, ttl time.Duration) backend.Session {
	t.Helper()
	s, err := b.Open(t.Context(), backend.Config{Namespace: namespace(t), TTL: ttl, Log: func(string) {}})
	storetest.Check(t, err)
	t.Cleanup(s.Close)
	_, err = s.Renew(t.Context(), nil)
	storetest.Check(t, err)
	return s
}

func namespace(t *testing.T) string { return t.Name()[strings.LastIndex(t.Name(), "/")+1:] }

// Mutex returns an exclusive claim.
func Mutex(key string, id int) backend.Claim {
	return backend.Claim{Ref: backend.Ref{Key: key, ID: uint64(id)}, Weight: 1, Limit: 1}
}

// Warns reports whether one of the session's warnings contains text.
func Warns(t *testing.T, s backend.Session, text string) bool {
	t.Helper()
	info, err := s.Describe(t.Context())
	storetest.Check(t, err)
	return slices.ContainsFunc(info.Warnings, func(w string) bool { return strings.Contains(w, text) })
}

// pool returns a pool of size connections, which all exist, and the link that it uses.
func (s Suite) pool(t *testing.T, size int) (*sql.DB, *faultproxy.Link) {
	link := faultproxy.New()
	t.Cleanup(link.Close)
	db := s.Server.DBAt(t, link.Route(s.Server.Addr))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	occupy(t, db, size)()
	return db, link
}

// occupy takes n connections of db, until the function that it returns is called.
func occupy(t *testing.T, db *sql.DB, n int) (free func()) {
	conns := make([]*sql.Conn, n)
	for i := range conns {
		var err error
		conns[i], err = db.Conn(t.Context())
		storetest.Check(t, err)
	}
	return func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
}

// Crowd has the application ask for far more connections than db allows, and keep
// each that it gets until stop is called or the test ends.
func Crowd(t *testing.T, db *sql.DB) (stop func()) {
	const callers = 20
	var application sync.WaitGroup
	working, cancel := context.WithCancel(t.Context())
	stop = func() { cancel(); application.Wait() }
	t.Cleanup(stop)
	before := db.Stats()
	for range callers {
		application.Go(func() {
			if conn, err := db.Conn(working); err == nil {
				<-working.Done()
				conn.Close()
			}
		})
	}
	storetest.Eventually(t, "the pool to be full", func() bool {
		return db.Stats().WaitCount-before.WaitCount >= int64(callers-before.MaxOpenConnections)
	})
	return stop
}

func (s Suite) abandoned(t *testing.T) {
	db, link := s.pool(t, 2)
	link.Delay(100 * time.Millisecond)
	session := Session(t, s.New(db), time.Minute)
	before := storetest.Count(t, db, s.ConnectionID)

	first, second := Mutex("in flight", 1), Mutex("queued", 2)
	impatient, cancel := context.WithCancel(t.Context())
	defer cancel()
	var calls sync.WaitGroup
	enqueue := func(c backend.Claim) {
		if _, _, err := session.Enqueue(impatient, c); !errors.Is(err, context.Canceled) {
			t.Errorf("Enqueue of %q returned %v", c.Key, err)
		}
	}
	calls.Go(func() { enqueue(first) })
	storetest.Eventually(t, "the request to start", func() bool { return db.Stats().InUse == 2 })
	calls.Go(func() { enqueue(second) })
	time.AfterFunc(10*time.Millisecond, cancel)
	calls.Wait()

	keys, err := session.Keys(t.Context(), "") // it queues behind them
	if err != nil || !slices.Equal(keys, []string{first.Key}) {
		t.Errorf("the keys with claims are %q, %v", keys, err)
	}
	if after := storetest.Count(t, db, s.ConnectionID); after != before {
		t.Errorf("connection %d was replaced by %d", before, after)
	}
}

// Starved checks that leases are renewed and released while the application holds
// every connection that it can get. It needs no network, and so suits SQLite too.
func (s Suite) Starved(t *testing.T) {
	const ttl = 3 * time.Second
	db := s.Server.DB(t)
	db.SetMaxOpenConns(4)
	var leases []*dsync.Lease
	var clients []*dsync.Client
	for i := range 4 { // four backends keep one connection between them
		clients = append(clients, storetest.On(t, s.New(db), dsync.WithTTL(ttl), dsync.WithNamespace(namespace(t))))
		leases = append(leases, storetest.Lock(t, clients[i], strconv.Itoa(i)))
	}
	stop := Crowd(t, db)
	storetest.Keeps(t, leases[0], ttl)
	for _, l := range leases {
		storetest.Check(t, l.Release())
	}
	if n := storetest.Count(t, s.Server.DB(t), "SELECT COUNT(*) FROM dsync_claims WHERE queue LIKE '"+namespace(t)+"/%'"); n != 0 {
		t.Errorf("%d released claims remain", n)
	}
	stop()
	for _, c := range clients {
		storetest.Check(t, c.Close())
	}
	storetest.Eventually(t, "the kept connection to be given back", func() bool { return db.Stats().InUse == 0 })
}

func (s Suite) silent(t *testing.T) {
	const ttl = 5 * time.Second
	inner, outer := faultproxy.New(), faultproxy.New()
	t.Cleanup(inner.Close)
	t.Cleanup(outer.Close)
	doomed := inner.Route(s.Server.Addr)
	db := s.Server.DBAt(t, outer.Route(doomed))
	db.SetMaxOpenConns(2)
	l := storetest.Lock(t, storetest.On(t, s.New(db), dsync.WithTTL(ttl), dsync.WithNamespace(namespace(t))), "k")
	Crowd(t, db)
	outer.Move(doomed, s.Server.Addr)
	inner.Drop()
	storetest.Keeps(t, l, ttl)
	storetest.Eventually(t, "the pool to be back at its limit", func() bool {
		pool := db.Stats()
		return pool.MaxOpenConnections == 2 && pool.OpenConnections == 2
	})
}

func (s Suite) hurried(t *testing.T) {
	const ttl, calls = 5 * time.Second, 150
	db, link := s.pool(t, 4)
	link.Delay(20 * time.Millisecond)
	c := storetest.On(t, s.New(db), dsync.WithTTL(ttl), dsync.WithNamespace(namespace(t)))
	storetest.Check(t, storetest.Lock(t, c, "first").Release())
	var running sync.WaitGroup
	var served atomic.Int64
	arrivals := time.NewTicker(20 * time.Millisecond)
	defer arrivals.Stop()
	for i := range calls {
		<-arrivals.C
		running.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			if l, err := dsync.NewMutex(c, strconv.Itoa(i)).Acquire(ctx); err == nil && l.Release() == nil {
				served.Add(1)
			}
		})
	}
	running.Wait()
	t.Logf("%d of %d calls were served", served.Load(), calls)
	if served.Load() < calls/4 { // an idle machine serves nearly all
		t.Error("the client has stopped serving")
	}
	ended, raw := time.Now(), s.Server.DB(t)
	storetest.Eventually(t, "the claims to go", func() bool {
		return storetest.Count(t, raw, "SELECT COUNT(*) FROM dsync_claims WHERE queue LIKE '"+namespace(t)+"/%'") == 0
	})
	if took := time.Since(ended); took > ttl/2 {
		t.Errorf("the claims went after %v", took)
	}
}

func (s Suite) batches(t *testing.T) {
	const n = 90
	db, link := s.pool(t, 4)
	link.Delay(20 * time.Millisecond)
	session := Session(t, s.New(db), time.Minute)
	claim := func(i int) backend.Claim { return Mutex("\xff'"+strconv.Itoa(i/3), i+1) }
	var calls sync.WaitGroup
	var seqs [n]int64
	var granted [n]bool
	for i := range n {
		calls.Go(func() {
			var err error
			if seqs[i], granted[i], err = session.Enqueue(t.Context(), claim(i)); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	for i := range n {
		if first := slices.Min(seqs[i/3*3:][:3]); granted[i] != (seqs[i] == first) {
			t.Errorf("claim %d, with %d at the head, has granted %t", seqs[i], first, granted[i])
		}
	}
	for i := range 2 * n { // half of them never came
		calls.Go(func() {
			if err := session.Remove(t.Context(), claim(i).Ref); i < n && err != nil || i >= n && !errors.Is(err, backend.ErrGone) {
				t.Errorf("removing claim %d of %d: %v", i+1, n, err)
			}
		})
	}
	calls.Wait()
	if keys, err := session.Keys(t.Context(), ""); len(keys) > 0 || err != nil {
		t.Errorf("keys %q remain, %v", keys, err)
	}
}

func (s Suite) poolOfOne(t *testing.T) {
	for size := 1; size <= 2; size++ {
		db, _ := s.pool(t, size)
		if got := Warns(t, Session(t, s.New(db), time.Minute), "SetMaxOpenConns"); got != (size == 1) {
			t.Errorf("with a pool of %d, warned is %t", size, got)
		}
	}
}

// NeedsTheReplica checks that no retry or read succeeds on the strength of a commit
// that waits for a replica. stopReplica makes all later commits wait, and visible
// returns once query, which counts rows, has found one.
func NeedsTheReplica(t *testing.T, b backend.Backend, stopReplica func(), visible func(query string)) {
	s := Session(t, b, time.Minute)
	stopReplica()
	var checks sync.WaitGroup
	fails := func(what string, call func(context.Context) error) {
		checks.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("with no replica, %s returned %v", what, err)
			}
		})
	}
	enqueue := func(ctx context.Context) error { _, _, err := s.Enqueue(ctx, Mutex("k", 1)); return err }
	swap := func(ctx context.Context) error { return s.Swap(ctx, "mark", "", "done", 0) }
	renew := func(ctx context.Context) error { _, err := s.Renew(ctx, nil); return err }
	fails("Enqueue", enqueue)
	fails("Swap", swap)
	fails("Renew", renew)
	checks.Wait()
	visible("SELECT COUNT(*) FROM dsync_claims")
	visible("SELECT COUNT(*) FROM dsync_cells")
	fails("a second Enqueue", enqueue)
	fails("a second Renew", renew)
	fails("Load", func(ctx context.Context) error { _, err := s.Load(ctx, "mark"); return err })
	checks.Wait()
	fails("a second Swap", swap)
	checks.Wait()
}
