package storetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

// Count returns the number that query selects.
func Count(t *testing.T, db *sql.DB, query string, args ...any) (n int) {
	t.Helper()
	Check(t, db.QueryRowContext(context.Background(), query, args...).Scan(&n))
	return n
}

// SQLResidue returns a conformance suite's Residue for the tables in db.
func SQLResidue(db *sql.DB) func(*testing.T, string) int {
	return func(t *testing.T, namespace string) (n int) {
		rows, err := db.QueryContext(t.Context(), "SELECT queue FROM dsync_claims UNION ALL SELECT name FROM dsync_cells")
		Check(t, err)
		defer rows.Close()
		for rows.Next() {
			var name string
			if Check(t, rows.Scan(&name)); strings.HasPrefix(name, namespace+"/") {
				n++
			}
		}
		Check(t, rows.Err())
		return n
	}
}

// On returns a quiet client of b.
func On(t *testing.T, b backend.Backend, opts ...dsync.ClientOption) *dsync.Client {
	t.Helper()
	c, err := dsync.NewClient(b, append([]dsync.ClientOption{dsync.WithLogger(zap.NewNop())}, opts...)...)
	Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// SmallPool checks that 100 locks are held, and 100 more waited for and taken,
// for longer than a TTL through a pool of two connections.
func SmallPool(t *testing.T, db *sql.DB, b backend.Backend) {
	const ttl = 2 * time.Second
	db.SetMaxOpenConns(2)
	holder, rival := On(t, b, dsync.WithTTL(ttl)), On(t, b, dsync.WithTTL(ttl))
	var leases []*dsync.Lease
	var waiters []*Waiter
	for i := range 100 {
		key := strconv.Itoa(i)
		leases, waiters = append(leases, Lock(t, holder, key)), append(waiters, Wait(t, rival, key))
	}
	busy, stop := context.WithCancel(t.Context())
	var churning sync.WaitGroup
	for i := range 20 {
		churning.Go(func() {
			for m := dsync.NewMutex(holder, "churn"+strconv.Itoa(i)); busy.Err() == nil; {
				if err := m.Do(t.Context(), func(context.Context, *dsync.Lease) error { return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	Keeps(t, leases[0], ttl*5/4)
	stop()
	churning.Wait()
	PassEach(t, leases, waiters)
}

// Contenders checks that n clients, which all open at once and so may race to
// create the tables, count exactly under one key and see no error.
func Contenders(t *testing.T, n int, url func(i int) string) {
	var inside, count atomic.Int32
	var opening, running sync.WaitGroup
	opening.Add(n)
	for i := range n {
		running.Go(func() {
			c, err := dsync.Open(t.Context(), url(i), dsync.WithTTL(time.Minute))
			opening.Done()
			if opening.Wait(); err != nil {
				t.Error(err)
				return
			}
			defer c.Close()
			for range 2 {
				err := dsync.NewMutex(c, "counter").Do(t.Context(), func(context.Context, *dsync.Lease) error {
					if inside.Add(1) != 1 {
						t.Error("two holders")
					}
					defer inside.Add(-1)
					before := count.Load()
					time.Sleep(time.Millisecond)
					count.Store(before + 1)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	if got := int(count.Load()); got != 2*n {
		t.Errorf("counted %d, want %d", got, 2*n)
	}
}

// SQLTables checks what clients do with the tables at url, which db reaches too.
// crashed is how many dead sessions one request must be able to clear.
func SQLTables(t *testing.T, url string, db *sql.DB, crashed int) {
	c := Open(t, url, dsync.WithTTL(2*time.Second))
	exec := func(t *testing.T, statement string) {
		_, err := db.Exec(statement)
		Check(t, err)
	}
	t.Run("a deleted row is reported and not written back", func(t *testing.T) {
		for _, table := range []string{"dsync_claims", "dsync_sessions"} {
			l := Lock(t, c, "k")
			exec(t, "DELETE FROM "+table)
			Receive(t, "the holder to be told", l.Context().Done())
			if err := l.Release(); !errors.Is(err, dsync.ErrLost) {
				t.Errorf("Release: %v, want ErrLost", err)
			}
			Queued(t, c, "k", 0)
		}
	})
	t.Run("clients clear dead rows on keys that nobody reads", func(t *testing.T) {
		crashing := Open(t, url, dsync.WithTTL(time.Second), dsync.WithNamespace("crashing"))
		Lock(t, crashing, "abandoned")
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_ = crashing.Shutdown(ended)
		Eventually(t, "the rows to go", func() bool {
			return Count(t, db, "SELECT COUNT(*) FROM dsync_claims") == 0 && Count(t, db, "SELECT COUNT(*) FROM dsync_sessions") == 1
		})
	})
	t.Run("the claims of many crashed clients clear together", func(t *testing.T) {
		l := Lock(t, c, "crowded")
		var ids []string
		for id := range crashed {
			ids = append(ids, "("+strconv.Itoa(id+1)+", 0, 0)")
		}
		exec(t, "INSERT INTO dsync_sessions VALUES "+strings.Join(ids, ", "))
		exec(t, `INSERT INTO dsync_claims (queue, session, id, weight, weight_limit, owner, value, candidate, since)
			SELECT queue, s.id, 1, 1, 1, owner, value, candidate, since FROM dsync_claims, dsync_sessions s WHERE s.expires = 0`)
		Check(t, l.Release())
		l, err := dsync.NewMutex(c, "crowded").TryAcquire(t.Context())
		Check(t, err)
		Check(t, l.Release())
	})
	t.Run("a damaged row fails its own key and no other", func(t *testing.T) {
		patient := Open(t, url)
		damaged, sound := Lock(t, c, "damaged"), Lock(t, c, "sound")
		doomed, waiters := Line(t, "damaged", patient)[0], Line(t, "sound", patient)
		exec(t, fmt.Sprint("UPDATE dsync_claims SET weight = 0 WHERE seq = ", int64(damaged.Token()>>8)))
		if _, err := doomed.Result(t); err == nil || !strings.Contains(err.Error(), "delete it") {
			t.Errorf("a waiter behind the damaged row got %v", err)
		}
		if _, err := dsync.NewMutex(patient, "damaged").TryAcquire(t.Context()); err == nil || !strings.Contains(err.Error(), "delete it") {
			t.Errorf("TryAcquire behind the damaged row got %v", err)
		}
		PassDown(t, sound, waiters...)
		Check(t, damaged.Release())
	})
	open := func(t *testing.T) backend.Session {
		scheme, _, _ := strings.Cut(url, ":")
		b, err := backend.Lookup(scheme)(t.Context(), url)
		Check(t, err)
		t.Cleanup(func() { b.Close() })
		s, err := b.Open(t.Context(), backend.Config{Namespace: "n", TTL: time.Minute, Log: func(string) {}})
		Check(t, err)
		t.Cleanup(s.Close)
		return s
	}
	t.Run("each claim expires with its own session's row", func(t *testing.T) {
		before := time.Now()
		var seq int64
		for _, s := range []backend.Session{open(t), open(t)} {
			var err error
			seq, _, err = s.Enqueue(t.Context(), backend.Claim{Ref: backend.Ref{Key: "k", ID: 1}, Weight: 1, Limit: 1})
			Check(t, err)
		}
		exec(t, fmt.Sprint("UPDATE dsync_sessions SET expires = expires + 3600000 WHERE id IN (SELECT session FROM dsync_claims WHERE seq = ", seq, ")"))
		queue, err := open(t).Queue(t.Context(), "k")
		Check(t, err)
		const rounding = 3 * time.Millisecond
		for i, left := range []time.Duration{time.Minute, time.Minute + time.Hour} {
			if got := queue[i].Expires; got.Before(before.Add(left-rounding)) || time.Until(got) > left+rounding {
				t.Errorf("claim %d expires in %v, want %v", i, time.Until(got), left)
			}
		}
	})
	t.Run("the settings are safe", func(t *testing.T) {
		if info, err := open(t).Describe(t.Context()); err != nil || info.Version == "" || len(info.Warnings) > 0 {
			t.Errorf("Describe: %+v, %v", info, err)
		}
	})
	t.Run("a newer format is refused", func(t *testing.T) {
		exec(t, "UPDATE dsync_format SET version = 2")
		Refused(t, url, "upgrade")
	})
}
