package goredissuite_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// An opaque client hides the one inside it.
type opaque struct{ redis.UniversalClient }

func TestRefusesWithTheReason(t *testing.T) {
	t.Parallel()
	server, cluster, group := testredis.Start(t), testredis.StartCluster(t), testredis.StartSentinel(t)
	for _, s := range group.Servers {
		s.Command("CONFIG", "SET", "replica-read-only", "no")
	}
	guarded := testredis.Start(t, "--requirepass", storetest.Secret)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr}})
	defer ring.Close()
	for reason, client := range map[string]redis.UniversalClient{
		"nil client":             nil,
		"redis.NewClient":        (*redis.Client)(nil),
		"Ring":                   ring,
		"does not show":          opaque{connect(t, at(server.Addr))},
		"ClusterSlots":           connect(t, redis.UniversalOptions{Addrs: group.Addrs(), MasterName: "locks", RouteRandomly: true}),
		"ReplicaOnly":            connect(t, redis.UniversalOptions{Addrs: group.Addrs(), MasterName: "locks", ReadOnly: true}),
		"leads to a replica":     connect(t, at(group.Servers[1].Addr)),
		"is a sentinel":          connect(t, at(group.Addrs()[0])),
		"redis.NewClusterClient": connect(t, at(cluster.Addrs()[0])),
		"not part of a cluster":  connect(t, redis.UniversalOptions{Addrs: []string{server.Addr}, IsClusterMode: true}),
		"user name and password": connect(t, redis.UniversalOptions{Addrs: []string{guarded.Addr}, Password: "wrong"}),
		"NOAUTH":                 connect(t, at(guarded.Addr)),
		"DB index":               connect(t, redis.UniversalOptions{Addrs: []string{server.Addr}, DB: 99}),
	} {
		err := storetest.On(t, goredis.New(client)).Ping(t.Context())
		if err == nil || errors.Is(err, dsync.ErrUnavailable) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want a mention of %q and no ErrUnavailable", err, reason)
		}
	}

	failover := connect(t, redis.UniversalOptions{Addrs: group.Addrs(), MasterName: "locks"}).(*redis.Client)
	for reason, clients := range map[string][]*redis.Client{
		"at least three":  voters(t, server.Addr, guarded.Addr),
		"two votes":       voters(t, server.Addr, guarded.Addr, server.Addr),
		"client 2 is nil": append(voters(t, server.Addr, guarded.Addr), nil),
		"Sentinel":        append(voters(t, server.Addr, guarded.Addr), failover),
	} {
		if _, err := goredis.NewRedlock(clients); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want a mention of %q", err, reason)
		}
	}
}

func TestBusyPoolCostsNoLease(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	server := testredis.Start(t)
	client := connect(t, redis.UniversalOptions{Addrs: []string{server.Addr}, PoolSize: 2, MaxActiveConns: 2})
	var application sync.WaitGroup
	defer application.Wait()
	defer server.Command("RPUSH", "work", "1", "2")
	for range 2 {
		application.Go(func() { client.BLPop(t.Context(), 0, "work") })
	}
	storetest.Eventually(t, "a full pool", func() bool { return server.Stat("blocked_clients:") == 2 })

	l := storetest.Lock(t, storetest.On(t, goredis.New(client), dsync.WithTTL(ttl)), "k")
	waiters := storetest.Line(t, "k", storetest.On(t, goredis.New(client), dsync.WithTTL(ttl)))
	storetest.Keeps(t, l, ttl)
	storetest.PassDown(t, l, waiters...)
}

func TestTakesTheClientsWayToTheServer(t *testing.T) {
	t.Parallel()
	certs := testserver.NewCerts(t)
	server := testredis.StartTLS(t, certs)
	server.Command("ACL", "SETUSER", "app", "on", ">"+storetest.Secret, "+@all", "~*", "&*")
	u, err := backendkit.ParseURL(server.URL+"?"+certs.Query().Encode(), "")
	storetest.Check(t, err)
	config, err := u.Options()
	storetest.Check(t, err)
	var greeted atomic.Bool
	opt := redis.UniversalOptions{
		Addrs: []string{u.Host}, TLSConfig: config, DB: 3, ClientName: "shop",
		CredentialsProvider: func() (string, string) { return "app", storetest.Secret },
		OnConnect:           func(context.Context, *redis.Conn) error { greeted.Store(true); return nil },
	}
	c := open(t, opt)
	storetest.PassDown(t, storetest.Lock(t, c, "k"), storetest.Line(t, "k", open(t, opt))...)
	list := server.Command("CLIENT", "LIST")[0]
	if !greeted.Load() || !strings.Contains(list, "name=shop") || !strings.Contains(list, "db=3") || !strings.Contains(list, "user=app") {
		t.Errorf("OnConnect was called: %v; the connections are\n%s", greeted.Load(), list)
	}

	opt.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	if err := open(t, opt).Ping(t.Context()); err == nil || errors.Is(err, dsync.ErrUnavailable) {
		t.Errorf("an unknown certificate gives %v", err)
	}
}

func TestClusterClientsOwnNewClientIsHeeded(t *testing.T) {
	t.Parallel()
	cluster := testredis.StartCluster(t)
	var dialled sync.Map
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()[:1], RouteRandomly: true, NewClient: func(opt *redis.Options) *redis.Client {
		opt.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dialled.Store(addr, nil)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		return redis.NewClient(opt)
	}})
	defer client.Close()
	_, err := storetest.On(t, goredis.New(client)).Describe(t.Context())
	storetest.Check(t, err)
	for _, s := range cluster.Primaries() {
		if _, ok := dialled.Load(s.Addr); !ok {
			t.Errorf("%s was not reached through NewClient", s.Addr)
		}
	}
}

func TestCloseLeavesOnlyTheCallersConnections(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	client := connect(t, at(server.Addr))
	holder, waiter := storetest.On(t, goredis.New(client)), storetest.On(t, goredis.New(client))
	storetest.PassDown(t, storetest.Lock(t, holder, "k"), storetest.Line(t, "k", waiter)...)
	storetest.Check(t, errors.Join(holder.Close(), waiter.Close()))
	storetest.Eventually(t, "the connections to close", func() bool { return server.Stat("connected_clients:") == 1 }) // the one that asks
	storetest.Check(t, client.Ping(t.Context()).Err())
}

// This test runs alone, because go-redis has one logger for the process.
func TestOutagePrintsNothing(t *testing.T) {
	server, before := testredis.Start(t), printed.String()
	c := open(t, at(server.Addr))
	storetest.Lock(t, c, "k")
	storetest.Line(t, "k", open(t, at(server.Addr)))
	server.Kill()
	if err := c.Ping(t.Context()); !errors.Is(err, dsync.ErrUnavailable) || !strings.Contains(err.Error(), "refused") {
		t.Errorf("got %v, want ErrUnavailable and its cause", err)
	}
	server.Start()
	storetest.Lock(t, c, "other")
	if text := strings.TrimPrefix(printed.String(), before); text != "" {
		t.Errorf("go-redis printed:\n%s", text)
	}
}
