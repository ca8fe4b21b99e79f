package postgres_test

import (
	"context"
	"database/sql"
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
	"github.com/dsync-go/dsync/internal/sqlstore/pooltest"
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

// The calls start while the test holds the first key's lock, so that they share batches.
func TestBatchOfClaims(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t)
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			db, err := sql.Open("pgx", server.URL+"?default_query_exec_mode="+mode)
			storetest.Check(t, err)
			defer db.Close()
			db.SetMaxOpenConns(2) // one batch runs at a time
			s, raw := pooltest.Session(t, postgres.New(db), time.Minute), server.DB(t)
			defer s.Close()
			lock := func(key string) *sql.Tx {
				tx, err := raw.BeginTx(t.Context(), nil)
				storetest.Check(t, err)
				_, err = tx.ExecContext(t.Context(), "SELECT pg_advisory_xact_lock($1)", int64(sqlstore.Hash([]byte(mode+"/"+key))))
				storetest.Check(t, err)
				return tx
			}
			blocked := func() bool { return storetest.Count(t, raw, "SELECT COUNT(*) FROM pg_locks WHERE NOT granted") == 1 }
			var calls sync.WaitGroup
			enqueue := func(key string, id int) {
				c := pooltest.Mutex(key, id)
				c.Value = key[1:]
				calls.Go(func() {
					if _, granted, err := s.Enqueue(t.Context(), c); !granted || err != nil {
						t.Errorf("Enqueue on %q returned %t, %v", key, granted, err)
					}
				})
			}
			keys := []string{"a", "b\x00'\"\\{,}\xff", "cNULL"}
			first, last := lock("first"), lock(keys[2])
			enqueue("first", 100)
			storetest.Eventually(t, "the first call to wait", blocked)
			for i := range 2 * len(keys) { // each claim is sent twice
				enqueue(keys[i/2], 1+i/2)
			}
			time.Sleep(200 * time.Millisecond) // a call that misses the batch only makes the test weaker
			storetest.Check(t, first.Rollback())
			storetest.Eventually(t, "the batch to wait for its last key", func() bool {
				return storetest.Count(t, raw, "SELECT COUNT(*) FROM dsync_claims WHERE queue = $1", []byte(mode+"/first")) == 1 && blocked()
			})
			storetest.Check(t, last.Rollback())
			calls.Wait()
			for _, key := range keys {
				if q, err := s.Queue(t.Context(), key); err != nil || len(q) != 1 || q[0].Value != key[1:] {
					t.Errorf("the queue of %q is %v, %v", key, q, err)
				}
			}
		})
	}
}

func TestBatchNeverLandsBelowTheHolder(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t)
	db, raw := server.DB(t), server.DB(t)
	db.SetMaxOpenConns(2) // one batch runs at a time
	s := pooltest.Session(t, postgres.New(db), time.Minute)
	const restart = "ALTER TABLE dsync_claims ALTER COLUMN seq RESTART WITH "
	server.Exec(restart + "100")
	_, _, err := s.Enqueue(t.Context(), pooltest.Mutex("held", 1))
	storetest.Check(t, err)
	server.Exec(restart + "1")

	tx, err := raw.BeginTx(t.Context(), nil)
	storetest.Check(t, err)
	_, err = tx.ExecContext(t.Context(), "LOCK TABLE dsync_claims")
	storetest.Check(t, err)
	var calls sync.WaitGroup
	for i, key := range []string{"first", "held", "free"} {
		calls.Go(func() {
			if _, granted, err := s.Enqueue(t.Context(), pooltest.Mutex(key, 2+i)); granted == (key == "held") || granted == backend.IsPermanent(err) {
				t.Errorf("Enqueue on %q returned %t, %v", key, granted, err)
			}
		})
		time.Sleep(100 * time.Millisecond) // the last two share a batch
	}
	storetest.Check(t, tx.Rollback())
	calls.Wait()
}
