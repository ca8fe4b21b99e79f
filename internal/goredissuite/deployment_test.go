package goredissuite_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

const hash = "dsync:q:{k}"

func through(g *testredis.Group) redis.UniversalOptions {
	return redis.UniversalOptions{Addrs: g.Addrs(), MasterName: "locks"}
}

// keepsItsQueue checks that a holder and two waiters come through an event.
func keepsItsQueue(t *testing.T, opt redis.UniversalOptions, replicas int, event func()) {
	const ttl = 10 * time.Second
	open := func() *dsync.Client {
		return storetest.On(t, goredis.New(connect(t, opt), goredis.WithReplicas(replicas)), dsync.WithTTL(ttl))
	}
	l := storetest.Lock(t, open(), "k")
	waiters := storetest.Line(t, "k", open(), open())
	event()
	storetest.Keeps(t, l, ttl*9/10)
	storetest.PassDown(t, l, waiters...)
}

func TestQueueSurvives(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"the death of the only server that the cluster client names": func(t *testing.T) {
			g := testredis.StartCluster(t)
			owner := g.Owner(hash)
			keepsItsQueue(t, redis.UniversalOptions{Addrs: []string{owner.Addr}, IsClusterMode: true}, 0, func() { g.Kill(owner) })
		},
		"a sentinel's failover": func(t *testing.T) {
			g := testredis.StartSentinel(t)
			keepsItsQueue(t, through(g), 1, func() { g.Kill(g.Primaries()[0]) })
		},
		"the migration of its slot": func(t *testing.T) {
			g := testredis.StartCluster(t)
			rival := dsync.NewMutex(open(t, at(g.Addrs()...)), "k")
			keepsItsQueue(t, at(g.Addrs()...), 1, func() {
				g.Migrate(hash, func() {
					if _, err := rival.TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) {
						t.Errorf("midway, a rival got %v", err)
					}
				})
				storetest.Eventually(t, "the waiters to subscribe there", func() bool { return len(g.Owner(hash).Command("PUBSUB", "SHARDCHANNELS")) == 2 })
			})
		},
		"the loss of all connections and scripts": func(t *testing.T) {
			s := testredis.Start(t)
			subscribed := func() bool { return len(s.Command("PUBSUB", "CHANNELS")) == 2 }
			keepsItsQueue(t, at(s.Addr), 0, func() {
				storetest.Eventually(t, "the subscriptions", subscribed)
				s.Command("SCRIPT", "FLUSH")
				s.Command("CLIENT", "KILL", "TYPE", "pubsub")
				s.Command("CLIENT", "KILL", "TYPE", "normal")
				storetest.Eventually(t, "new subscriptions", subscribed)
			})
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

// After a planned failover, the old primary takes writes until Sentinel demotes it. Here
// Sentinel may not, so only the client can notice.
func TestLeavesAPrimaryThatSentinelHasDeposed(t *testing.T) {
	t.Parallel()
	g := testredis.StartSentinel(t)
	old := g.Primaries()[0]
	old.Command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
	opt := through(g)
	opt.ClientName = "shop"
	storetest.Check(t, open(t, opt, dsync.WithTTL(4*time.Second)).Ping(t.Context()))
	g.Failover(old)
	storetest.Eventually(t, "the idle client to move", func() bool {
		return slices.ContainsFunc(g.Primaries(), func(s *testredis.Server) bool {
			return s != old && strings.Contains(s.Command("CLIENT", "LIST")[0], "name=shop")
		})
	})
}

func TestFollowsAFailoverBehindOneName(t *testing.T) {
	t.Parallel()
	old, successor, link := testredis.Start(t), testredis.Start(t), faultproxy.New()
	t.Cleanup(link.Close)
	c := open(t, at(link.Route(old.Addr)), dsync.WithTTL(time.Hour)) // no renewal comes to its aid
	storetest.Check(t, c.Ping(t.Context()))
	link.Move(old.Addr, successor.Addr)
	old.Command("REPLICAOF", "127.0.0.1", fmt.Sprint(testserver.FreePort(t)))
	storetest.Lock(t, c, "k")
	storetest.Queued(t, open(t, at(successor.Addr)), "k", 1)
}

func TestSilentConnectionsAreReplacedInsideTheTTL(t *testing.T) {
	t.Parallel()
	const ttl = 2500 * time.Millisecond
	server := testredis.Start(t)
	relay := testredis.StartRelay(t, server)
	c := open(t, at(relay.Addr), dsync.WithTTL(ttl))
	storetest.Eventually(t, "several idle connections", func() bool {
		var pinging sync.WaitGroup
		for range 16 {
			pinging.Go(func() { _ = c.Ping(t.Context()) })
		}
		pinging.Wait()
		return server.Stat("connected_clients:") > 4
	})
	l := storetest.Lock(t, c, "k")
	relay.Forget()
	storetest.Keeps(t, l, ttl)
	storetest.Check(t, l.Release())
}

func TestSilentShardCostsOnlyItsOwnLeases(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	g := testredis.StartCluster(t)
	c, victim := open(t, at(g.Addrs()...), dsync.WithTTL(ttl)), g.Owner(hash)
	doomed := storetest.Lock(t, c, "k")
	var others []*dsync.Lease
	for i := range 20 {
		if g.Owner(fmt.Sprint("{", i, "}")) != victim {
			others = append(others, storetest.Lock(t, c, fmt.Sprint(i)))
		}
	}
	g.Replicas(victim)[0].Pause()
	victim.Pause()
	storetest.Receive(t, "the loss", doomed.Context().Done())
	storetest.Keeps(t, others[0], ttl)
	for _, l := range others {
		storetest.Check(t, l.Release())
	}
}

// A request that has to connect takes three round trips. A try on Redlock makes two requests,
// and would come close to its time limit.
func TestDistantClientConnectsAheadOfABurst(t *testing.T) {
	t.Parallel()
	server, link := testredis.Start(t), faultproxy.New()
	t.Cleanup(link.Close)
	link.Delay(50 * time.Millisecond)
	storetest.Check(t, open(t, at(link.Route(server.Addr)), dsync.WithTTL(time.Hour)).Ping(t.Context()))
	storetest.Eventually(t, "a connection for each request of a lane", func() bool { return server.Stat("connected_clients:") > 5 })
}

// A server that comes back without its files is such a stranger.
func TestIgnoresAServerThatHasForgottenItsCluster(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	g := testredis.StartCluster(t)
	owner, primaries := g.Owner(hash), g.Primaries()
	strangers := slices.DeleteFunc(primaries, func(s *testredis.Server) bool { return s == owner })
	for _, s := range slices.Concat(g.Replicas(owner), []*testredis.Server{owner}) {
		s.Command("CONFIG", "SET", "cluster-node-timeout", "60000") // the key's shard goes on serving
	}
	l := storetest.Lock(t, open(t, redis.UniversalOptions{Addrs: []string{strangers[0].Addr}, IsClusterMode: true}, dsync.WithTTL(ttl)), "k")
	for _, s := range strangers {
		s.Command("FLUSHALL")
		s.Command("CLUSTER", "RESET", "HARD")
	}
	storetest.Keeps(t, l, 2*ttl)
	storetest.Check(t, l.Release())
}

// Redis pauses writes during a failover, and meanwhile still greets new connections.
func TestTryGivesUpOnAServerThatOnlyGreets(t *testing.T) {
	t.Parallel()
	single, cluster := testredis.Start(t), testredis.StartCluster(t)
	var trying sync.WaitGroup
	for server, opt := range map[*testredis.Server]redis.UniversalOptions{single: at(single.Addr), cluster.Owner(hash): at(cluster.Addrs()...)} {
		c := open(t, opt, dsync.WithTTL(3*time.Second))
		storetest.Check(t, storetest.Lock(t, c, "k").Release())
		server.Command("CLIENT", "PAUSE", "10000", "WRITE")
		defer server.Command("CLIENT", "UNPAUSE")
		trying.Go(func() {
			began := time.Now()
			_, err := dsync.NewMutex(c, "k").TryAcquire(t.Context())
			if took := time.Since(began); !errors.Is(err, dsync.ErrUnavailable) || took > 3500*time.Millisecond {
				t.Errorf("%d addresses: got %v after %v", len(opt.Addrs), err, took)
			}
		})
	}
	trying.Wait()
}
