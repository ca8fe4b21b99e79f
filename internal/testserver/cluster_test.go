package testserver

import (
	"testing"
	"time"
)

func TestIsolatedLeaderIsReplacedAndRejoins(t *testing.T) {
	for name, start := range map[string]func(T, ...string) *Cluster{"etcd": EtcdCluster, "zookeeper": ZooKeeperCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			old := c.Servers[c.Leader()]
			c.Isolate(c.Leader())
			c.Leader()
			await(t, "the old leader to step down while it still answers", func() bool {
				text, err := old.metrics()
				return err == nil && !c.leads(text)
			})
			if old.probe() == nil {
				t.Error("the isolated server is still part of a quorum")
			}
			c.Heal()
			c.AwaitReady()

			killed := c.Leader()
			c.Servers[killed].Kill()
			c.Leader()
			c.Servers[killed].Start()
		})
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(startTimeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
