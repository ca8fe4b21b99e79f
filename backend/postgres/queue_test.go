package postgres_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/sqlstore"
	"github.com/dsync-go/dsync/internal/sqlstore/queuetest"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

func TestLongQueues(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t, "-c", "log_statement=all", "-c", "synchronous_commit=local")
	db := server.DB(t)
	b := postgres.New(db)
	queuetest.Run(t, db, b)
	wholeReads := func() int { return strings.Count(server.Log(), "c.queue IN") }

	t.Run("no whole queue is read", func(t *testing.T) {
		c, before := queuetest.NewClient(t, b), wholeReads()
		c.Add(3, 1, 3, true)
		c.Add(queuetest.Long, 1, 3, false)
		for i, claim := range c.Claims {
			_, err := c.Wait(t.Context(), claim)
			storetest.Check(t, err)
			c.Drop(c.Claims[i])
		}
		if n := wholeReads() - before; n > 0 {
			t.Errorf("a semaphore of three took %d whole reads", n)
		}
		c.Add(2*queuetest.Long, 1, 1000, true)
		if n := wholeReads() - before; n != 1 { // it makes the first tally
			t.Errorf("a large semaphore took %d whole reads", n)
		}
	})

	t.Run("a release is announced if a claim behind it waits", func(t *testing.T) {
		conn, err := pgx.Connect(t.Context(), server.URL)
		storetest.Check(t, err)
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), "LISTEN dsync")
		storetest.Check(t, err)
		c := queuetest.NewClient(t, b)
		announced := func(claim backend.Claim) {
			t.Helper()
			c.Drop(claim)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			if n, err := conn.WaitForNotification(ctx); err != nil || n.Payload != strconv.FormatInt(claim.Seq, 10) {
				t.Fatalf("the release of claim %d was followed by %v, %v", claim.Seq, n, err)
			}
		}
		const size = 300 // more claims than a release reads
		c.Add(3, 1, size, true)
		c.Drop(c.Claims[0]) // nobody waits
		writer := c.Add(1, 1, 1, false)
		announced(c.Claims[1]) // the claim just behind it does not wait
		announced(c.Claims[2])
		c.Drop(writer)
		first := c.Add(1, 1, size, true)
		c.Add(size-1, 1, size, true)
		c.Add(1, 1, size, false)
		announced(first)
	})

	t.Run("a server with a standby gets no tally", func(t *testing.T) {
		server.Exec("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
		storetest.Eventually(t, "the setting", func() bool {
			return storetest.Count(t, db, "SELECT length(current_setting('synchronous_standby_names'))") > 0
		})
		c := queuetest.NewClient(t, b)
		c.Add(queuetest.Long, 1, 1000, true)
		before := wholeReads()
		c.Add(5, 1, 1000, true)
		if n := wholeReads() - before; n != 5 {
			t.Errorf("5 grants took %d whole reads", n)
		}
	})
}

func TestIdleClientKeepsTwoConnections(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t)
	db := server.DB(t)
	count := func(where string) int {
		return storetest.Count(t, db, "SELECT COUNT(*) "+where+" AND application_name = 'idler'")
	}
	const all = "FROM pg_stat_activity WHERE TRUE"
	holder, idler := storetest.Open(t, server.URL), storetest.Open(t, server.URL+"?application_name=idler", dsync.WithTTL(8*time.Second))
	waitOnce := func() {
		l := storetest.Lock(t, holder, "k")
		w := storetest.Line(t, "k", idler)[0]
		storetest.Eventually(t, "LISTEN", func() bool { return count(listeners) == 1 })
		storetest.PassDown(t, l, w)
	}
	kept := storetest.Lock(t, idler, "kept")
	waitOnce()
	storetest.Eventually(t, "the pool to fill", func() bool {
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { _, _ = idler.Inspect(t.Context(), "k") })
		}
		calls.Wait()
		return count(all) > sqlstore.PoolSize
	})
	storetest.Keeps(t, kept, sqlstore.IdleAfter)
	storetest.Eventually(t, "two connections", func() bool { return count(all) == 2 && count(listeners) == 0 })
	waitOnce()
}
