//go:build unix

package torture

import (
	"math/rand/v2"
	"testing"

	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/torture/worker"
)

// A deployment is a running store and the ways to hurt it.
type deployment struct {
	url       string
	faults    []fault // beyond those of clients
	ready     func()  // returns once it has recovered from them
	locksOnly bool    // it has no semaphores, rates, marks or shards
	local     bool    // there is no network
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
