package redis_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// A pair is a primary and its replica.
type pair struct {
	primary, replica *testredis.Server
	link             *faultproxy.Link // between them
	url              string           // of the primary, with replicas=1
}

func startPair(t *testing.T) pair {
	p := pair{primary: testredis.Start(t, "--repl-diskless-sync-delay", "0"), link: faultproxy.New()}
	t.Cleanup(p.link.Close)
	host, port, _ := net.SplitHostPort(p.link.Route(p.primary.Addr))
	p.replica, p.url = testredis.Start(t, "--replicaof", host, port), p.primary.URL+"?replicas=1"
	a := newAdmin(t, p.primary.Addr)
	storetest.Eventually(t, "the replica to follow", func() bool {
		a.do("SET", "probe", "x")
		return len(p.replica.Command("KEYS", "probe")) == 1
	})
	return p
}

func connect(t *testing.T, url string) backend.Session {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // the engine sets a deadline too
	defer cancel()
	b, err := backend.Lookup("redis")(ctx, url)
	storetest.Check(t, err)
	t.Cleanup(func() { b.Close() })
	s, err := b.Open(ctx, backend.Config{Namespace: "dsync", TTL: time.Minute, Log: func(string) {}})
	storetest.Check(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestHolderIsToldBeforeAPromotedReplicaGrants(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	p := startPair(t)
	l := storetest.Lock(t, storetest.Open(t, p.url, dsync.WithTTL(ttl)), "k")
	storetest.Keeps(t, l, ttl)
	p.link.Drop()
	p.replica.Command("REPLICAOF", "NO", "ONE")
	next := storetest.Lock(t, storetest.Open(t, p.replica.URL), "k")
	if l.Err() == nil || next.Token() <= l.Token() {
		t.Errorf("token %d was granted, and the holder of %d has the error %v", next.Token(), l.Token(), l.Err())
	}
}

func TestNothingCountsUntilTheReplicaHasIt(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	s, direct := connect(t, p.url), connect(t, p.primary.URL)
	ctx, claim := t.Context(), backend.Claim{Ref: backend.Ref{Key: "k", ID: 1}, Weight: 1, Limit: 1}
	take := backend.Step{Key: "r", Action: backend.Take, Interval: time.Hour, Span: 9 * time.Hour, Cost: time.Hour, Count: 1, Limit: 9 * time.Hour}
	spend := func(step backend.Step) error {
		outcomes, err := s.(backend.Spender).Spend(ctx, []backend.Step{step})
		if err != nil {
			return err
		}
		return outcomes[0].Err
	}
	storetest.Check(t, direct.Swap(ctx, "emptied", "", "x", 0))
	_, err := s.Load(ctx, "emptied")
	storetest.Check(t, err)
	member := backend.Claim{Ref: backend.Ref{Key: "g", ID: 2}, Weight: 1, Limit: backend.Unlimited, Member: true}
	_, _, err = s.Enqueue(ctx, member)
	storetest.Check(t, err)
	edit := func() error {
		stamp, err := s.(backend.Editor).Stamp(ctx, member.Ref)
		if err != nil {
			return err
		}
		return s.(backend.Editor).SetValue(ctx, member, stamp)
	}

	p.link.Drop()
	// Other connections write these, as an earlier attempt or another client would.
	storetest.Check(t, direct.Swap(ctx, "marked", "", "x", time.Hour))
	storetest.Check(t, direct.Swap(ctx, "emptied", "x", "", 0))
	calls := map[string]func() error{
		"an enqueue":             func() error { _, _, err := s.Enqueue(ctx, claim); return err },
		"a swap":                 func() error { return s.Swap(ctx, "new", "", "x", 0) },
		"a swap that conflicts":  func() error { return s.Swap(ctx, "marked", "", "y", 0) },
		"a load":                 func() error { _, err := s.Load(ctx, "marked"); return err },
		"a load of what is gone": func() error { _, err := s.Load(ctx, "emptied"); return err },
		"an edit":                edit,
		"a take":                 func() error { return spend(take) },
	}
	var running sync.WaitGroup
	for name, call := range calls {
		running.Go(func() {
			for attempt := range 2 {
				if err := call(); !errors.Is(err, redis.ErrNotReplicated) {
					t.Errorf("attempt %d at %s: %v", attempt, name, err)
				}
			}
		})
	}
	refused := take
	refused.Key, refused.Limit = "other", 0
	storetest.Check(t, spend(refused))
	running.Wait()

	p.link.Heal()
	for name, call := range calls {
		if err := call(); err != nil && !errors.Is(err, backend.ErrConflict) {
			t.Errorf("with the replica back, %s: %v", name, err)
		}
	}
	if got := p.replica.Command("KEYS", "dsync:c:{*ed}"); len(got) != 1 || p.replica.Command("TTL", got[0])[0] == "-1" {
		t.Errorf("the replica has %q, want only the mark, with its expiry", got)
	}
}

func TestReplicatedLeasesFollowTheirShards(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	g := testredis.StartCluster(t)
	c := storetest.Open(t, g.URL+"&replicas=1", dsync.WithTTL(ttl))
	leases := map[string]*dsync.Lease{}
	for _, key := range strings.Fields("k 0 1 2 3 4 5 6 7 8") {
		leases[key] = storetest.Lock(t, c, key)
	}
	moved := false
	g.Migrate(hash, func() {
		if moved { // the old server now answers ASK
			storetest.Keeps(t, leases["k"], ttl)
		}
		moved = true
	})
	storetest.Check(t, dsync.NewOnce(c, "job").Do(t.Context(), func(context.Context, *dsync.Lease) error { return nil }))

	victim := g.Owner(hash)
	doomed := make(map[string]bool)
	for key := range leases {
		doomed[key] = g.Owner(fmt.Sprint("{", key, "}")) == victim
	}
	g.Replicas(victim)[0].Pause()
	for key, l := range leases {
		if doomed[key] {
			storetest.Receive(t, "the loss of "+key, l.Context().Done())
		}
	}
	for key, l := range leases {
		if !doomed[key] {
			storetest.Keeps(t, l, ttl/20)
		}
	}
}

func TestMissingReplicaIsNamedBeforeScriptsAreCached(t *testing.T) {
	t.Parallel()
	c := storetest.Open(t, testredis.Start(t).URL+"?replicas=1")
	if _, err := dsync.NewMutex(c, "k").TryAcquire(t.Context()); !errors.Is(err, redis.ErrNotReplicated) {
		t.Errorf("got %v", err)
	}
}
