package goredissuite_test

import (
	"flag"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// The backend does not use the client's pool, so each deployment normally runs with one size.
var otherPool = flag.Bool("other-pool", false, "swap the default pool and the pool of 2 in the conformance tests")

func TestConformance(t *testing.T) {
	server := testredis.Start(t)
	conform(t, redis.UniversalOptions{Addrs: []string{server.Addr}}, *otherPool, server)
}

func TestConformanceOnCluster(t *testing.T) {
	cluster := testredis.StartCluster(t)
	conform(t, redis.UniversalOptions{Addrs: cluster.Addrs()}, !*otherPool, cluster.Primaries()...)
}

func TestConformanceOnSentinel(t *testing.T) {
	group := testredis.StartSentinel(t)
	conform(t, redis.UniversalOptions{Addrs: group.Addrs(), MasterName: "locks"}, !*otherPool, group.Primaries()...)
}

func conform(t *testing.T, opt redis.UniversalOptions, smallPool bool, primaries ...*testredis.Server) {
	if smallPool {
		opt.PoolSize = 2
	}
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			opt := opt
			opt.Dialer = n.Dial
			return goredis.New(connect(t, opt))
		},
		SingleRequest: true,
		ShowsExpiry:   true,
		Edits:         true,
		WatchesGroups: true,
		Residue:       residue(primaries),
	})
}

func TestConformanceOfRedlock(t *testing.T) {
	if !*otherPool {
		t.Skip("Redlock's own suite and the tests above cover its parts; -other-pool runs it")
	}
	servers := []*testredis.Server{testredis.Start(t), testredis.Start(t), testredis.Start(t)}
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			b, err := goredis.NewRedlock(voters(t, n.Route(servers[0].Addr), n.Route(servers[1].Addr), n.Route(servers[2].Addr)), goredis.WithRestartDelay(0))
			storetest.Check(t, err)
			return b
		},
		Unordered:     true,
		Uncounted:     true,
		ShowsExpiry:   true,
		WatchesGroups: true,
		Residue:       residue(servers),
	})
}

func residue(servers []*testredis.Server) func(*testing.T, string) int {
	return func(_ *testing.T, namespace string) (n int) {
		for _, s := range servers {
			n += len(s.Command("KEYS", namespace+":*"))
		}
		return n
	}
}
