//go:build unix

package torture

import (
	"math/rand/v2"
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

// A deployment is a running store and the ways to hurt it.
type deployment struct {
	url       string
	faults    []fault // beyond those of clients
	ready     func()  // returns once it has recovered from them
	locksOnly bool    // it has no semaphores, rates, marks or shards
	gentle    bool    // it gets no heavy load, and the release has no backend for it
	local     bool    // there is no network
}

var deployments = map[string]func(*testing.T) deployment{
	"etcd": func(t *testing.T) deployment { return quorum(testetcd.StartCluster(t)) },
	"zookeeper": func(t *testing.T) deployment {
		c := testzookeeper.StartCluster(t)
		return quorum(c).withDisks(t, c.Servers...)
	},
	"sentinel": func(t *testing.T) deployment { return replicated(testredis.StartSentinel(t)) },
	"cluster": func(t *testing.T) deployment {
		g := testredis.StartCluster(t)
		d := replicated(g)
		d.faults = append(d.faults, fault{name: "migrate a slot", inject: func(r *rand.Rand) func() {
			o := worker.Orders{Hot: *full}
			g.Migrate("{"+pick(r, append(o.LockKeys(), o.HotKeys()...))+"}", func() {})
			return func() {}
		}})
		return d
	},
	"redlock": func(t *testing.T) deployment {
		s := []*testserver.Server{testredis.Start(t).Server, testredis.Start(t).Server, testredis.Start(t).Server}
		return deployment{
			url: "redlock://" + s[0].Addr + "," + s[1].Addr + "," + s[2].Addr, locksOnly: true, ready: func() {},
			faults: serverFaults("a server", false, func(r *rand.Rand) *testserver.Server { return pick(r, s) }),
		}
	},
	"kubernetes": func(t *testing.T) deployment {
		c := testkubernetes.Start(t)
		d := single(c.Server)
		d.gentle = true
		d.faults = append(d.faults, fault{name: "rotate the token", inject: func(*rand.Rand) func() {
			c.RotateToken()
			return func() {}
		}})
		return d
	},
	"postgres": func(t *testing.T) deployment {
		s := testpostgres.Start(t).Server
		return single(s).withDisks(t, s)
	},
	"mariadb": func(t *testing.T) deployment {
		var args []string
		if *full { // in a folder that is in memory, InnoDB maps its own log and never flushes it
			args = []string{"--log-bin=binlog", "--sync-binlog=1", "--server-id=1"}
		}
		s := testmysql.Start(t, args...).Server
		return single(s).withDisks(t, s)
	},
	"sqlite": func(t *testing.T) deployment {
		return deployment{url: testsqlite.New(t).URL, local: true, ready: func() {}}
	},
}

// fullDeployments are added by -full.
var fullDeployments = map[string]func(*testing.T) deployment{
	"redis": func(t *testing.T) deployment {
		s := testredis.Start(t, "--appendonly", "yes", "--appendfsync", "always").Server
		return single(s).withDisks(t, s)
	},
	"postgres-standby": func(t *testing.T) deployment { return paired(testpostgres.StartPair(t)) },
	"mariadb-replica":  func(t *testing.T) deployment { return paired(testmysql.StartPair(t)) },
}

func pick[T any](r *rand.Rand, items []T) T { return items[r.IntN(len(items))] }

func serverFaults(whom string, forgetful bool, choose func(*rand.Rand) *testserver.Server) []fault {
	return []fault{
		{name: "kill " + whom, forgetful: forgetful, inject: func(r *rand.Rand) func() {
			s := choose(r)
			s.Kill()
			return s.Start
		}},
		{name: "pause " + whom, forgetful: forgetful, inject: func(r *rand.Rand) func() {
			s := choose(r)
			s.Pause()
			return s.Resume
		}},
	}
}

func single(s *testserver.Server) deployment {
	return deployment{url: s.URL, ready: func() {}, faults: serverFaults("the server", false, func(*rand.Rand) *testserver.Server { return s })}
}

func quorum(c *testserver.Cluster) deployment {
	d := deployment{url: c.URL, ready: c.AwaitReady}
	for offset, whom := range []string{"the leader", "a follower"} {
		choose := func() int { return (c.Leader() + offset) % len(c.Servers) }
		d.faults = append(d.faults, serverFaults(whom, false, func(*rand.Rand) *testserver.Server { return c.Servers[choose()] })...)
		d.faults = append(d.faults, fault{name: "isolate " + whom, inject: func(*rand.Rand) func() {
			c.Isolate(choose())
			return c.Heal
		}})
	}
	return d
}

// replicated marks as forgetful just the faults that can cause a failover.
func replicated(g *testredis.Group) deployment {
	primary := func(r *rand.Rand) *testserver.Server { return pick(r, g.Primaries()).Server }
	faults := append(serverFaults("a primary", true, primary), fault{name: "force a failover", forgetful: true, inject: func(r *rand.Rand) func() {
		g.Failover(pick(r, g.Primaries()))
		return func() {}
	}})
	replica := func(r *rand.Rand) *testserver.Server { return pick(r, g.Replicas(pick(r, g.Primaries()))).Server }
	return deployment{url: g.URL, ready: g.AwaitReady, faults: append(faults, serverFaults("a replica", false, replica)[0])}
}

// paired has no forgetful fault: a promoted replica must know every holder.
func paired(p *testserver.Pair) deployment {
	return deployment{url: p.URL, ready: func() {}, faults: []fault{
		{name: "promote the replica", inject: func(r *rand.Rand) func() {
			p.Failover(worker.UpTo(r, ttl/8))
			return func() {}
		}},
		{name: "stall replication", inject: func(*rand.Rand) func() {
			p.Replication.Drop()
			return p.Replication.Heal
		}},
	}}
}

// withDisks adds the fault that stalls the disks of some of the servers, under -full.
func (d deployment) withDisks(t *testing.T, servers ...*testserver.Server) deployment {
	if !*full {
		return d
	}
	var disks []*testserver.Disk
	for _, s := range servers {
		disks = append(disks, s.AttachDisk())
		d.ready()
	}
	t.Cleanup(func() {
		for i, disk := range disks {
			t.Logf("disk %d held up %d flushes", i, disk.Caught())
		}
	})
	d.faults = append(d.faults, fault{name: "stall disks", inject: func(r *rand.Rand) func() {
		victims := r.Perm(len(disks))[:1+r.IntN(len(disks))]
		for _, i := range victims {
			disks[i].Stall()
		}
		return func() {
			for _, i := range victims {
				disks[i].Resume()
			}
		}
	}})
	return d
}
