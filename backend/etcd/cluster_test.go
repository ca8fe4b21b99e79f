package etcd_test

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestKillingTheLeaderKeepsLeaseAndOrder(t *testing.T) {
	t.Parallel()
	storetest.LeaderKilled(t, testserver.EtcdCluster(t))
}

func TestLeaseSurvivesAPausedServer(t *testing.T) {
	t.Parallel()
	storetest.FollowerPaused(t, testserver.EtcdCluster(t))
}

func TestHolderCutOffFromTheQuorumIsToldFirst(t *testing.T) {
	t.Parallel()
	storetest.CutOffFromQuorum(t, testserver.EtcdCluster(t), 2*time.Second)
}
