package redis_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

const hash = "dsync:q:{k}"

// keepsItsQueue checks that a holder and two waiters come through an event.
func keepsItsQueue(t *testing.T, url string, event func()) {
	const ttl = 10 * time.Second
	open := func() *dsync.Client { return storetest.Open(t, url, dsync.WithTTL(ttl)) }
	l := storetest.Lock(t, open(), "k")
	waiters := storetest.Line(t, "k", open(), open())
	event()
	storetest.Keeps(t, l, ttl*9/10)
	storetest.PassDown(t, l, waiters...)
}

func TestQueueSurvives(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"a cluster's failover": func(t *testing.T) {
			g := testredis.StartCluster(t)
			keepsItsQueue(t, g.URL+"&replicas=0", func() { g.Kill(g.Owner(hash)) })
		},
		"a sentinel's failover": func(t *testing.T) {
			g := testredis.StartSentinel(t)
			keepsItsQueue(t, g.URL+"&replicas=1", func() { g.Kill(g.Primaries()[0]) })
		},
		"the migration of its slot": func(t *testing.T) {
			g := testredis.StartCluster(t)
			rival := dsync.NewMutex(storetest.Open(t, g.URL), "k")
			keepsItsQueue(t, g.URL+"&replicas=1", func() {
				g.Migrate(hash, func() {
					if _, err := rival.TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) {
						t.Errorf("midway, a rival got %v", err)
					}
				})
				storetest.Eventually(t, "the waiters to subscribe there", func() bool { return len(g.Owner(hash).Command("PUBSUB", "SHARDCHANNELS")) == 2 })
			})
		},
		"a flush of the script cache": func(t *testing.T) {
			s := testredis.Start(t)
			keepsItsQueue(t, s.URL, func() { s.Command("SCRIPT", "FLUSH") })
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

func TestSilentShardCostsOnlyItsOwnLeases(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	g := testredis.StartCluster(t)
	c, victim := storetest.Open(t, g.URL, dsync.WithTTL(ttl)), g.Owner(hash)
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

func TestUnreplicatedGrantFailsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	primary := testredis.Start(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica := testredis.Start(t, "--replicaof", host, port)
	c := storetest.Open(t, primary.URL+"?replicas=1")
	storetest.Eventually(t, "a replicated grant", func() bool {
		l, err := dsync.NewMutex(c, "first").Acquire(t.Context())
		return err == nil && len(replica.Command("HKEYS", "dsync:q:{first}")) == 2 && l.Release() == nil
	})

	l := storetest.Lock(t, storetest.Open(t, primary.URL), "k")
	waiter := storetest.Line(t, "k", c)[0]
	replica.Pause()
	storetest.Check(t, l.Release())
	_, afterWaiting := waiter.Result(t)
	_, atOnce := dsync.NewMutex(c, "free").TryAcquire(t.Context())
	if !errors.Is(afterWaiting, redis.ErrNotReplicated) || !errors.Is(atOnce, redis.ErrNotReplicated) {
		t.Errorf("after waiting: %v; at once: %v", afterWaiting, atOnce)
	}
	storetest.Queued(t, c, "k", 0)
	storetest.Queued(t, c, "free", 0)
}

func passesTheLock(t *testing.T, url string) {
	l := storetest.Lock(t, storetest.Open(t, url), "k")
	storetest.PassDown(t, l, storetest.Line(t, "k", storetest.Open(t, url))...)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs := testserver.NewCerts(t)
	url := testredis.StartTLS(t, certs).URL
	storetest.MutualTLS(t, url, certs)
	storetest.Refused(t, url+"?cacert="+certs.CA, "client certificate")
	storetest.Open(t, strings.Replace(url, "rediss", "valkeys", 1)+"?"+certs.Query().Encode())
	storetest.Refused(t, strings.Replace(url, "rediss", "valkeys", 1), "certificate")
	storetest.Refused(t, strings.Replace(url, "rediss", "redis", 1), "use rediss://")
}

// asUser gives the servers a user with the rights that the manual lists, as
// amended by change, and returns url with its credentials.
func asUser(t *testing.T, url, change string, servers ...*testredis.Server) string {
	page, err := os.ReadFile("../../docs/stores/redis.md")
	storetest.Check(t, err)
	_, rights, _ := strings.Cut(string(page), "ACL SETUSER app on >password")
	rights, _, _ = strings.Cut(rights, "\n")
	for _, s := range servers {
		s.Command(strings.Fields("ACL SETUSER app reset on >" + storetest.Secret + rights + " " + change)...)
	}
	return strings.Replace(url, "://", "://app:"+storetest.Secret+"@", 1)
}

func TestACLUsers(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"", "resetchannels", "-info"} {
		s := testredis.Start(t)
		passesTheLock(t, asUser(t, s.URL, change, s))
	}
	for _, g := range []*testredis.Group{testredis.StartSentinel(t), testredis.StartCluster(t)} {
		passesTheLock(t, asUser(t, g.URL+"&replicas=1", "", g.Servers...))
	}
	s := testredis.Start(t)
	storetest.Refused(t, asUser(t, s.URL, "resetkeys", s), "rights")
	storetest.Refused(t, asUser(t, s.URL, "", s)+"?replica=1", "unknown option")
}

func TestOldProtocols(t *testing.T) {
	t.Parallel()
	passesTheLock(t, testredis.Start(t, "--rename-command", "CLIENT", "").URL)
	passesTheLock(t, testredis.Start(t, "--rename-command", "HELLO", "").URL)

	s := testredis.Start(t)
	url := s.URL + "?protocol=2"
	l := storetest.Lock(t, storetest.Open(t, url), "k")
	w := storetest.Line(t, "k", storetest.Open(t, url))
	subscribed := func() bool { return len(s.Command("PUBSUB", "CHANNELS")) == 1 }
	storetest.Eventually(t, "the subscription", subscribed)
	s.Command("CLIENT", "KILL", "TYPE", "pubsub")
	storetest.Eventually(t, "its connection to be replaced", subscribed)
	storetest.PassDown(t, l, w...)
}

func TestWarnsOfAnEvictionPolicy(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	storetest.Open(t, testredis.Start(t, "--maxmemory-policy", "volatile-lru").URL, dsync.WithLogger(zap.New(core)))
	storetest.Eventually(t, "a warning", func() bool { return strings.Contains(fmt.Sprint(logs.All()), "noeviction") })
}

func TestForbiddenKeyCostsNoOtherLease(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	s := testredis.Start(t)
	s.Command("ACL", "SETUSER", "app", "on", ">"+storetest.Secret, "+@all", "&*", "~dsync:q:{ours}", "~dsync:q:{dsync.ping}")
	c := storetest.Open(t, "redis://app:"+storetest.Secret+"@"+s.Addr, dsync.WithTTL(ttl))
	l := storetest.Lock(t, c, "ours")
	if _, err := dsync.NewMutex(c, "theirs").Acquire(t.Context()); err == nil || !strings.Contains(err.Error(), "rights") {
		t.Errorf("a forbidden key gives %v", err)
	}
	storetest.Keeps(t, l, ttl)
}

// Redis words these refusals as errors of the script that met them.
func TestAcquireRidesOutARefusalToWrite(t *testing.T) {
	for name, commands := range map[string][2]string{
		"demoted":          {fmt.Sprint("REPLICAOF 127.0.0.1 ", testserver.FreePort(t)), "REPLICAOF NO ONE"},
		"full":             {"CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"},
		"lacking replicas": {"CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := testredis.Start(t)
			c := storetest.Open(t, s.URL)
			s.Command(strings.Fields(commands[0])...)
			_, err := dsync.NewMutex(c, "k", dsync.WithMaxWait(100*time.Millisecond)).Acquire(t.Context())
			if !errors.Is(err, dsync.ErrUnavailable) {
				t.Errorf("got %v", err)
			}
			s.Command(strings.Fields(commands[1])...)
			storetest.Check(t, storetest.Lock(t, c, "k").Release())
		})
	}
}

func TestFollowsAFailoverBehindOneName(t *testing.T) {
	t.Parallel()
	for refusal, servesStaleData := range map[string]string{"READONLY": "yes", "MASTERDOWN": "no"} {
		t.Run(refusal, func(t *testing.T) {
			t.Parallel()
			old, successor := testredis.Start(t, "--replica-serve-stale-data", servesStaleData), testredis.Start(t)
			storetest.FollowsAFailover(t, old.URL, old.Addr, successor.Addr, func() {
				old.Command("REPLICAOF", "127.0.0.1", fmt.Sprint(testserver.FreePort(t)))
			})
		})
	}
}

func TestWorksWithoutTheCommandsThatRedis6Lacks(t *testing.T) {
	t.Parallel()
	var args []string
	if s := testredis.Start(t); len(s.Command("COMMAND", "INFO", "HRANDFIELD")) > 1 {
		args = []string{"--rename-command", "HRANDFIELD", ""}
	}
	url := testredis.Start(t, args...).URL
	passesTheLock(t, url)
	passesTheLock(t, url) // now the hash has only its header
}
