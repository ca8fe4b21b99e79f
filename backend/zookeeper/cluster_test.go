package zookeeper_test

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestKillingTheLeaderKeepsLeaseAndOrder(t *testing.T) {
	t.Parallel()
	storetest.LeaderKilled(t, testserver.ZooKeeperCluster(t))
}

func TestLeaseSurvivesAPausedServer(t *testing.T) {
	t.Parallel()
	storetest.FollowerPaused(t, testserver.ZooKeeperCluster(t))
}

func TestHolderCutOffFromTheQuorumIsToldFirst(t *testing.T) {
	t.Parallel()
	// The server that is cut off goes on answering for three seconds, past the TTL.
	storetest.CutOffFromQuorum(t, testserver.ZooKeeperCluster(t, "syncLimit=15"), 2*time.Second)
}
