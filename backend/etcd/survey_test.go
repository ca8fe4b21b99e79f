package etcd_test

import (
	"strconv"
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

func TestPartOfAQueueGivesTheSameAnswerAsAllOfIt(t *testing.T) {
	t.Parallel()
	server := testetcd.Start(t)
	t.Run("a count stops at the limit", func(t *testing.T) {
		a, b := storetest.NewClaimant(t, server.URL, "count"), storetest.NewClaimant(t, server.URL, "count")
		a.Join(10, 25, true)
		b.Join(10, 25, true)
		a.Join(10, 25, false)
	})
	t.Run("a count adds up with the other claims", func(t *testing.T) {
		c := storetest.NewClaimant(t, server.URL, "sum")
		c.Join(10, 25, true)
		c.Join(6, 25, true)
		c.Join(10, 25, false)
	})
	// These names sort before and after the class 2of50.
	for name, other := range map[string][2]int64{"heavier": {49, 50}, "stricter": {19, 20}, "exclusive": {1, 1}} {
		t.Run("a count minds a claim that is "+name, func(t *testing.T) {
			c := storetest.NewClaimant(t, server.URL, name)
			c.Join(other[0], other[1], true)
			c.Join(2, 50, false)
		})
	}
	for _, limit := range []int64{2, 50} {
		t.Run("a repeated claim keeps its place with a limit of "+strconv.FormatInt(limit, 10), func(t *testing.T) {
			c := storetest.NewClaimant(t, server.URL, "repeat"+strconv.FormatInt(limit, 10))
			var claims []backend.Claim
			for i := range int64(10) {
				claims = append(claims, c.Join(1, limit, i < limit))
			}
			for i, claim := range claims {
				if again := c.Place(claim, int64(i) < limit); again.Seq != claim.Seq {
					t.Errorf("claim %d moved from %d to %d", i, claim.Seq, again.Seq)
				}
			}
		})
	}
}

func TestALongQueueCostsNoMoreBytes(t *testing.T) {
	t.Parallel()
	server := testetcd.Start(t)
	for _, limit := range []int64{1, 3, 1000} {
		c := storetest.NewClaimant(t, server.URL, "limit"+strconv.FormatInt(limit, 10))
		var cost []int
		for i := range int64(60) {
			if i != 10 && i != 59 {
				c.Join(1, limit, i < limit)
				continue
			}
			before := server.Metric("etcd_network_client_grpc_sent_bytes_total")
			c.Join(1, limit, i < limit)
			cost = append(cost, server.Metric("etcd_network_client_grpc_sent_bytes_total")-before)
		}
		if cost[0] == 0 || cost[1] > 2*cost[0] {
			t.Errorf("with a limit of %d, joining 10 claims and 59 took %v bytes", limit, cost)
		}
	}
}

func TestAWaiterWatchesOnlyItsBlockersAndAllOfThem(t *testing.T) {
	t.Parallel()
	server := testetcd.Start(t)
	for leaver := range 3 {
		c := storetest.NewClaimant(t, server.URL, "leaver"+strconv.Itoa(leaver))
		var ahead []backend.Claim
		for i := range 15 {
			ahead = append(ahead, c.Join(1, 3, i < 3))
		}
		watches, events := server.Metric(watchReplies), server.Metric("etcd_debugging_mvcc_events_total")
		done := c.Await(c.Join(1, 3, false)) // with a TTL so long that it never polls
		const anchor = 1
		storetest.Eventually(t, "the watches", func() bool { return server.Metric(watchReplies) >= watches+3+anchor })
		for _, claim := range ahead[:12] {
			c.Leave(claim)
		}
		c.Leave(ahead[12+leaver])
		storetest.Check(t, storetest.Receive(t, "the grant", done))
		if got := server.Metric("etcd_debugging_mvcc_events_total") - events; got > 1 {
			t.Errorf("the waiter was sent %d events", got)
		}
	}
}
