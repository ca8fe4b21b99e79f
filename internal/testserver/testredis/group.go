package testredis

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/internal/testserver"
)

// A Group is Redis servers that replicate each other and fail over within
// about three seconds: a Cluster, or a primary and its replicas under Sentinel.
type Group struct {
	Servers []*Server // those that hold data
	URL     string    // for dsync.Open

	t         testserver.T
	sentinels []*Server
}

var quickSync = []string{"--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"}

func hostPort(s *Server) []string {
	host, port, _ := net.SplitHostPort(s.Addr)
	return []string{host, port}
}

// StartSentinel starts a primary, two replicas and three sentinels.
func StartSentinel(t testserver.T) *Group {
	t.Helper()
	primary := Start(t, quickSync...)
	at := strings.Join(hostPort(primary), " ")
	g := &Group{t: t, Servers: []*Server{primary}}
	for range 2 {
		g.Servers = append(g.Servers, startRedis(t, "replicaof "+at+"\n", quickSync...))
	}
	g.await("replicas", func() bool { return primary.says("connected_slaves:2", "INFO", "replication") })
	// A sentinel pings once a second. If a second of silence counted as down, it would
	// sometimes depose the primary that has just been promoted.
	for range 3 {
		g.sentinels = append(g.sentinels, startRedis(t,
			"sentinel monitor locks "+at+" 2\nsentinel down-after-milliseconds locks 1500\nsentinel failover-timeout locks 2000\n", "--sentinel"))
	}
	g.URL = fmt.Sprintf("redis://%s?addr=%s&addr=%s&master_set=locks", g.sentinels[0].Addr, g.sentinels[1].Addr, g.sentinels[2].Addr)
	g.await("sentinels to meet", func() bool {
		return all(g.sentinels, func(s *Server) bool {
			return s.says("num-slaves 2 num-other-sentinels 2", "SENTINEL", "MASTER", "locks")
		})
	})
	g.AwaitReady()
	return g
}

// StartCluster starts three primaries, each with a replica.
func StartCluster(t testserver.T) *Group {
	t.Helper()
	g := &Group{t: t}
	for i := range 6 {
		bus := strconv.Itoa(testserver.FreePort(t))
		s := Start(t, append([]string{
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "1500", "--cluster-replica-validity-factor", "0",
			"--cluster-allow-replica-migration", "no", "--cluster-require-full-coverage", "no",
		}, quickSync...)...)
		s.Command("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < 3 {
			s.Command("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*16384/3), strconv.Itoa((i+1)*16384/3-1))
		}
		for _, other := range g.Servers {
			other.Command(slices.Concat([]string{"CLUSTER", "MEET"}, hostPort(s), []string{bus})...)
		}
		g.Servers = append(g.Servers, s)
	}
	for i, replica := range g.Servers[3:] {
		id := g.Servers[i].Command("CLUSTER", "MYID")[0]
		g.await("the servers to meet", func() bool { return replica.says("OK", "CLUSTER", "REPLICATE", id) })
	}
	g.URL = fmt.Sprintf("redis://%s?addr=%s&addr=%s", g.Servers[0].Addr, g.Servers[1].Addr, g.Servers[2].Addr)
	g.AwaitReady()
	return g
}

// Addrs returns the addresses that a client starts from: those of the sentinels, or of
// three servers of a cluster.
func (g *Group) Addrs() []string {
	seeds := g.Servers
	if g.sentinels != nil {
		seeds = g.sentinels
	}
	return []string{seeds[0].Addr, seeds[1].Addr, seeds[2].Addr}
}

// Kill ends a primary once its replicas have what it has.
func (g *Group) Kill(primary *Server) {
	g.t.Helper()
	offset := primary.Stat("master_repl_offset:")
	for _, replica := range g.Replicas(primary) {
		g.await("replication", func() bool { return replica.Stat("master_repl_offset:") >= offset })
	}
	primary.Kill()
}

func all(servers []*Server, ok func(*Server) bool) bool {
	return !slices.ContainsFunc(servers, func(s *Server) bool { return !ok(s) })
}

func (g *Group) await(what string, done func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(2 * testserver.StartTimeout); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatalf("testserver: gave up waiting for %s of %s", what, g.URL)
		}
	}
}

// Primaries returns the servers that take writes, by their own account.
func (g *Group) Primaries() []*Server {
	return slices.DeleteFunc(slices.Clone(g.Servers), func(s *Server) bool { return !s.says("role:master", "INFO", "replication") })
}

// Replicas returns the servers that are in step with primary.
func (g *Group) Replicas(primary *Server) []*Server {
	return slices.DeleteFunc(slices.Clone(g.Servers), func(s *Server) bool {
		return !s.says("master_port:"+hostPort(primary)[1]+"\r\nmaster_link_status:up", "INFO", "replication")
	})
}

// AwaitReady returns once all servers agree on their roles, and replicate.
func (g *Group) AwaitReady() {
	g.t.Helper()
	g.await("the roles to settle", func() bool {
		primaries := g.Primaries()
		if g.sentinels != nil {
			return len(primaries) == 1 && len(g.Replicas(primaries[0])) == 2 && all(g.sentinels, func(s *Server) bool {
				return s.says("port "+hostPort(primaries[0])[1]+" ", "SENTINEL", "MASTER", "locks") && s.says("flags master ", "SENTINEL", "MASTER", "locks")
			})
		}
		return len(primaries) == 3 && all(primaries, func(s *Server) bool { return len(g.Replicas(s)) == 1 }) && all(g.Servers, func(s *Server) bool {
			nodes, _ := s.tryCommand("CLUSTER", "NODES")
			view := strings.Join(nodes, "")
			return s.says("cluster_state:ok", "CLUSTER", "INFO") && strings.Count(view, "slave ") == 3 && !strings.Contains(view, "fail")
		})
	})
}

// Failover has a replica take over from primary, as an operator would.
func (g *Group) Failover(primary *Server) {
	g.t.Helper()
	replicas := g.Replicas(primary)
	g.await("a failover to start", func() bool {
		if g.sentinels != nil {
			return g.sentinels[0].says("OK", "SENTINEL", "FAILOVER", "locks")
		}
		return len(replicas) > 0 && replicas[0].says("OK", "CLUSTER", "FAILOVER")
	})
	g.await("a new primary", func() bool {
		return !all(replicas, func(s *Server) bool { return !s.says("role:master", "INFO", "replication") })
	})
}

// Owner returns the primary of a cluster that has the slot of a Redis key.
func (g *Group) Owner(key string) *Server {
	g.t.Helper()
	for _, s := range g.Primaries() {
		if _, err := s.tryCommand("EXISTS", key); err == nil {
			return s
		}
	}
	g.t.Fatalf("testserver: no primary has the slot of %q", key)
	return nil
}

// Migrate moves the slot of a Redis key to another primary of a cluster. It calls
// midway before and after the keys move.
func (g *Group) Migrate(key string, midway func()) {
	g.t.Helper()
	from, primaries := g.Owner(key), g.Primaries()
	to := primaries[(slices.Index(primaries, from)+1)%len(primaries)]
	slot, fromID, toID := from.Command("CLUSTER", "KEYSLOT", key)[0], from.Command("CLUSTER", "MYID")[0], to.Command("CLUSTER", "MYID")[0]
	to.Command("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	from.Command("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	midway()
	if keys := from.Command("CLUSTER", "GETKEYSINSLOT", slot, "10000"); len(keys) > 0 {
		from.Command(slices.Concat([]string{"MIGRATE"}, hostPort(to), []string{"", "0", "5000", "KEYS"}, keys)...)
	}
	midway()
	for _, s := range append([]*Server{to}, primaries...) {
		s.Command("CLUSTER", "SETSLOT", slot, "NODE", toID)
	}
}
