package zookeeper_test

import (
	"io"
	"log"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

func TestSemaphoresReadLittle(t *testing.T) {
	t.Parallel()
	server := testzookeeper.Start(t)
	t.Run("a permit takes one request", func(t *testing.T) {
		c := storetest.NewClaimant(t, server.URL, "one")
		c.Join(1, 40, true)
		before := server.Metric("zk_packets_received")
		for range 39 {
			c.Join(1, 40, true)
		}
		if got := server.Metric("zk_packets_received") - before; got >= 2*39 { // pings count too
			t.Errorf("39 permits took %d requests", got)
		}
		c.Join(1, 40, false)
	})
	t.Run("concurrent claims get exactly the permits there are", func(t *testing.T) {
		const limit, workers, each = 300, 16, 20
		c := storetest.NewClaimant(t, server.URL, "concurrent")
		var granted, ids atomic.Int64
		var running sync.WaitGroup
		for range workers {
			running.Go(func() {
				for range each {
					_, ok, err := c.Enqueue(t.Context(), backend.Claim{Ref: backend.Ref{Key: "k", ID: uint64(ids.Add(1))}, Weight: 1, Limit: limit})
					if err != nil {
						t.Error(err)
					} else if ok {
						granted.Add(1)
					}
				}
			})
		}
		if running.Wait(); granted.Load() != limit {
			t.Errorf("%d of %d permits were granted", granted.Load(), limit)
		}
	})
	t.Run("a tally minds another client's claim", func(t *testing.T) {
		a, b := storetest.NewClaimant(t, server.URL, "other"), storetest.NewClaimant(t, server.URL, "other")
		a.Join(1, 10, true)
		b.Join(8, 10, true)
		a.Join(1, 10, true)
		a.Join(1, 10, false)
	})
	t.Run("a tally minds the smallest limit", func(t *testing.T) {
		c := storetest.NewClaimant(t, server.URL, "limit")
		c.Join(1, 2, true)
		c.Join(1, 10, true)
		c.Join(1, 10, false)
	})
	t.Run("a tally ends with its queue", func(t *testing.T) {
		a, b := storetest.NewClaimant(t, server.URL, "new"), storetest.NewClaimant(t, server.URL, "new")
		a.Leave(a.Join(1, 10, true))
		conn, _, err := zk.Connect([]string{server.Addr}, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		storetest.Check(t, err)
		defer conn.Close()
		storetest.Check(t, conn.Delete("/new/k", -1))
		b.Join(1, 1, true)
		a.Join(1, 10, false)
	})
	for leaver := range 3 {
		t.Run("a waiter is woken only by blocker "+strconv.Itoa(leaver), func(t *testing.T) {
			storetest.Eventually(t, "earlier watches to go", func() bool { return server.Metric("zk_watch_count") == 0 })
			c := storetest.NewClaimant(t, server.URL, "leaver"+strconv.Itoa(leaver))
			var ahead []backend.Claim
			for i := range 8 {
				ahead = append(ahead, c.Join(1, 3, i < 3))
			}
			done := c.Await(c.Join(1, 3, false))
			storetest.Eventually(t, "the watches", func() bool { return server.Metric("zk_watch_count") == 3 })
			for _, claim := range ahead[:5] {
				c.Leave(claim)
			}
			if got := server.Metric("zk_watch_count"); got != 3 {
				t.Errorf("%d watches are left, want 3", got)
			}
			c.Leave(ahead[5+leaver])
			storetest.Check(t, storetest.Receive(t, "the grant", done))
		})
	}
}
