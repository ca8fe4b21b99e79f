//go:build unix

package torture

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
	"github.com/dsync-go/dsync/torture/worker"
)

// A kind is a way to deploy a store.
type kind struct {
	name     string
	start    func(*testing.T) deployment
	fullOnly bool // it runs only under -full
	gentle   bool // it never gets the heavy load, or a client of the release
	fast     bool // it makes the most leases for its share of the cores
}

// The loads of one worker under -full.
var (
	usualLoad = worker.Load{Hot: 8, Flood: 300}
	fastLoad  = worker.Load{Hot: 24, Flood: 300}

	// The release lets the removals of abandoned claims pile up without limit. Under a
	// heavier load it stops working, and its claims block the others.
	releasedLoad = worker.Load{Hot: 2}
)

func (k kind) load() worker.Load {
	if k.fast {
		return fastLoad
	}
	return usualLoad
}

// kinds begins with those that wait longest as they start, and use the cores least.
var kinds = []kind{
	{name: "sentinel", fast: true, start: func(t *testing.T) deployment { return replicated(testredis.StartSentinel(t)) }},
	{name: "redlock", start: startRedlock},
	{name: "cluster", fast: true, start: startRedisCluster},
	{name: "redis", fast: true, fullOnly: true, start: startDurableRedis},
	{name: "kubernetes", start: startKubernetes, gentle: true},
	{name: "zookeeper", start: startZooKeeper},
	{name: "mariadb", start: startMariaDB},
	{name: "postgres", start: startPostgres},
	{name: "mariadb-replica", fullOnly: true, start: func(t *testing.T) deployment { return paired(testmysql.StartPair(t)) }},
	{name: "postgres-standby", fullOnly: true, start: func(t *testing.T) deployment { return paired(testpostgres.StartPair(t)) }},
	{name: "etcd", start: func(t *testing.T) deployment { return quorum(testetcd.StartCluster(t)) }},
	{name: "sqlite", start: startSQLite},
}

// schedule returns the kinds to run, in order. Under -full the fast ones are last, so
// that they can make up the number of leases with the cores to themselves.
func schedule() []kind {
	if !*full {
		return slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.fullOnly })
	}
	slow := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.fast })
	fast := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !k.fast })
	return append(slow, fast...)
}

func startKubernetes(t *testing.T) deployment {
	c := testkubernetes.Start(t)
	d := single(c.Server)
	d.faults = append(d.faults, fault{name: "rotate the token", inject: func(*rand.Rand) func() {
		c.RotateToken()
		return func() {}
	}})
	return d
}

func startRedlock(t *testing.T) deployment {
	s := []*testserver.Server{testredis.Start(t).Server, testredis.Start(t).Server, testredis.Start(t).Server}
	return deployment{
		url: "redlock://" + s[0].Addr + "," + s[1].Addr + "," + s[2].Addr, locksOnly: true, ready: func() {},
		faults: serverFaults("a server", false, func(r *rand.Rand) *testserver.Server { return pick(r, s) }),
	}
}

func startZooKeeper(t *testing.T) deployment {
	c := testzookeeper.StartCluster(t)
	return quorum(c).withDisks(t, c.Servers...)
}

func startSQLite(t *testing.T) deployment {
	return deployment{url: testsqlite.New(t).URL, local: true, ready: func() {}}
}

func startPostgres(t *testing.T) deployment {
	s := testpostgres.Start(t).Server
	return single(s).withDisks(t, s)
}

func startMariaDB(t *testing.T) deployment {
	var args []string
	if *full { // so that commits call fdatasync even where InnoDB maps its own log into memory
		args = []string{"--log-bin=binlog", "--sync-binlog=1", "--server-id=1"}
	}
	s := testmysql.Start(t, args...).Server
	return single(s).withDisks(t, s)
}

func startRedisCluster(t *testing.T) deployment {
	g := testredis.StartCluster(t)
	d, o := replicated(g), worker.Orders{}
	if *full {
		o.Load = fastLoad
	}
	d.faults = append(d.faults, fault{name: "migrate a slot", inject: func(r *rand.Rand) func() {
		g.Migrate("{"+pick(r, append(o.LockKeys(), o.HotKeys()...))+"}", func() {})
		return func() {}
	}})
	return d
}

func startDurableRedis(t *testing.T) deployment {
	s := testredis.Start(t, "--appendonly", "yes", "--appendfsync", "always").Server
	return single(s).withDisks(t, s)
}
