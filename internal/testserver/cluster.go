package testserver

import (
	"net"
	"strings"
	"time"

	"github.com/dsync-go/dsync/internal/faultproxy"
)

const clusterSize = 3

// A Cluster is three servers that replicate one store. Like a Server's, its
// methods report failure through Fatalf and are not safe for concurrent use.
type Cluster struct {
	Servers []*Server
	URL     string // for dsync.Open; lists every server

	t        T
	links    []*faultproxy.Link // links[i] carries all that Servers[i] and its peers exchange
	isolated [clusterSize]bool
	leads    func(metrics string) bool
}

// newCluster returns a cluster that has links but no servers yet.
func newCluster(t T, leads func(metrics string) bool) *Cluster {
	c := &Cluster{t: t, leads: leads}
	for range clusterSize {
		link := faultproxy.New()
		t.Cleanup(link.Close)
		c.links = append(c.links, link)
	}
	return c
}

func (c *Cluster) start(scheme string) {
	c.t.Helper()
	var addrs []string
	for _, s := range c.Servers {
		s.launch()
		addrs = append(addrs, s.Addr)
	}
	c.URL = scheme + "://" + strings.Join(addrs, ",")
	c.AwaitReady()
}

// AwaitReady returns once every server serves as part of a quorum, as it soon
// does after Heal.
func (c *Cluster) AwaitReady() {
	c.t.Helper()
	for _, s := range c.Servers {
		s.awaitReady()
	}
}

// Leader waits until exactly one of the servers that answer and are not
// isolated says that it leads, and returns its index.
func (c *Cluster) Leader() int {
	c.t.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		var leaders []int
		for i, s := range c.Servers {
			if c.isolated[i] {
				continue
			}
			if text, err := s.metrics(); err == nil && c.leads(text) {
				leaders = append(leaders, i)
			}
		}
		if len(leaders) == 1 {
			return leaders[0]
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("testserver: after %v the leaders of %s are %v, want one", startTimeout, c.URL, leaders)
		}
	}
}

// Isolate silently stalls all traffic between Servers[i] and its peers, in both
// directions. Clients still reach it.
func (c *Cluster) Isolate(i int) {
	c.links[i].Drop()
	c.isolated[i] = true
}

// Heal undoes every Isolate.
func (c *Cluster) Heal() {
	for i, link := range c.links {
		link.Heal()
		c.isolated[i] = false
	}
}

// listen returns a listener on a free port, closed by t's Cleanup.
func listen(t T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", loopback(FreePort(t)))
	if err != nil {
		t.Fatalf("testserver: %v", err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}
