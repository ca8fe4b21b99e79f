package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/sqlstore"
	"github.com/dsync-go/dsync/internal/sqlstore/pooltest"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

func TestExampleNewFromPool(t *testing.T) {
	storetest.Example(t, testpostgres.Start(t).URL, ExampleNewFromPool, "VACUUM\n")
}

func TestNewFromPool(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t)
	db := server.DB(t)
	checks := map[string]func(*testing.T, tenant){
		"busy":     busyPoolCostsNoLease,
		"rotated":  rotatedUserCostsNoLease,
		"silent":   silentConnectionCostsNoLease,
		"slow":     renewalWaitsForASlowReleaseAndNotForThePool,
		"hooks":    ownConnectionsFollowTheHooksAndClose,
		"refusing": refusingHookLeavesNoConnection,
	}
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		checks[mode] = func(t *testing.T, n tenant) {
			n.url += "&default_query_exec_mode=" + mode
			everyStatementRuns(t, n)
		}
	}
	var running sync.WaitGroup // t.Parallel would allow only one check for each core
	defer running.Wait()
	for name, check := range checks {
		server.Exec("CREATE SCHEMA " + name)
		n := tenant{server, db, name, server.URL + "?search_path=" + name + "&application_name=" + name}
		running.Go(func() { t.Run(name, func(t *testing.T) { check(t, n) }) })
	}
}

// A tenant is one check's share of a server: a schema, and connections of the same name.
type tenant struct {
	server    *testserver.Database
	db        *sql.DB
	name, url string
}

// pool returns a pool of size connections. change may be nil.
func (n tenant) pool(t *testing.T, size int32, change func(*pgxpool.Config)) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(n.url)
	storetest.Check(t, err)
	if config.MaxConns = size; change != nil {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	storetest.Check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// count selects an aggregate over the tenant's connections that meet the condition.
func (n tenant) count(t *testing.T, aggregate, condition string) int {
	return storetest.Count(t, n.db, "SELECT "+aggregate+" FROM (SELECT * FROM pg_stat_activity WHERE application_name = $1 AND "+condition+" OFFSET 0) a", n.name)
}

// exhaust holds every connection of the pool until the test ends.
func exhaust(t *testing.T, pool *pgxpool.Pool) {
	for range pool.Stat().MaxConns() {
		conn, err := pool.Acquire(t.Context())
		storetest.Check(t, err)
		t.Cleanup(conn.Release)
	}
}

func busyPoolCostsNoLease(t *testing.T, n tenant) {
	const ttl = 3 * time.Second
	var leases []*dsync.Lease
	for size := range int32(2) {
		pool := n.pool(t, size+1, nil)
		leases = append(leases, storetest.Lock(t, storetest.On(t, postgres.NewFromPool(pool), dsync.WithTTL(ttl)), string('a'+size)))
		exhaust(t, pool)
	}
	if killed := n.count(t, "COUNT(pg_terminate_backend(pid))", "true"); killed != 1+2+2 {
		t.Errorf("the pools of 1 and 2 and their two clients have %d connections", killed)
	}
	storetest.Keeps(t, leases[0], ttl*5/4)
	for _, l := range leases {
		storetest.Check(t, l.Release())
	}
	if left := storetest.Count(t, n.db, "SELECT COUNT(*) FROM busy.dsync_claims"); left != 0 {
		t.Errorf("%d released claims remain", left)
	}
}

func rotatedUserCostsNoLease(t *testing.T, n tenant) {
	const ttl = 3 * time.Second
	exec := func(statement string) {
		_, err := n.db.Exec(statement)
		storetest.Check(t, err)
	}
	pooltest.Session(t, postgres.NewFromPool(n.pool(t, 1, nil)), ttl) // creates the tables
	exec(`CREATE USER blue PASSWORD 'blue'; CREATE USER green PASSWORD 'green';
		GRANT USAGE ON SCHEMA rotated TO blue, green; GRANT ALL ON ALL TABLES IN SCHEMA rotated TO blue, green`)
	var user atomic.Pointer[string]
	user.Store(new("blue"))
	pool := n.pool(t, 1, func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			c.User = *user.Load()
			c.Password = c.User
			return nil
		}
	})
	l := storetest.Lock(t, storetest.On(t, postgres.NewFromPool(pool), dsync.WithTTL(ttl)), "k")
	exhaust(t, pool)
	user.Store(new("green"))
	exec("REVOKE ALL ON ALL TABLES IN SCHEMA rotated FROM blue")
	storetest.Keeps(t, l, ttl)
	storetest.Check(t, l.Release())
}

func silentConnectionCostsNoLease(t *testing.T, n tenant) {
	const ttl = 5 * time.Second
	inner, outer := faultproxy.New(), faultproxy.New()
	doomed := inner.Route(n.server.Addr)
	n.url = strings.Replace(n.url, n.server.Addr, outer.Route(doomed), 1)
	pool := n.pool(t, 1, func(c *pgxpool.Config) {
		c.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
			return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: ttl}
		}
	})
	t.Cleanup(outer.Close)
	t.Cleanup(inner.Close)
	l := storetest.Lock(t, storetest.On(t, postgres.NewFromPool(pool), dsync.WithTTL(ttl)), "k")
	exhaust(t, pool)
	outer.Move(doomed, n.server.Addr)
	inner.Drop()
	storetest.Keeps(t, l, ttl)
	storetest.Check(t, l.Release())
}

func renewalWaitsForASlowReleaseAndNotForThePool(t *testing.T, n tenant) {
	const ttl = 20 * time.Second // a release waits a second for its lock
	pool := n.pool(t, 1, nil)
	s := pooltest.Session(t, postgres.NewFromPool(pool), ttl)
	if pooltest.Warns(t, s, "pool") {
		t.Error("a pool of one is warned of")
	}
	exhaust(t, pool)
	rival, err := n.db.BeginTx(t.Context(), nil) // rolled back when the test ends
	storetest.Check(t, err)
	_, err = rival.Exec("SELECT pg_advisory_xact_lock($1)", int64(sqlstore.Hash([]byte("slow/k"))))
	storetest.Check(t, err)

	var removing sync.WaitGroup
	defer removing.Wait()
	removing.Go(func() { _ = s.Remove(t.Context(), backend.Ref{Key: "k", ID: 1}) })
	storetest.Eventually(t, "the release to wait", func() bool { return n.count(t, "COUNT(*)", "wait_event = 'advisory'") == 1 })
	ctx, cancel := context.WithTimeout(t.Context(), ttl/2)
	defer cancel()
	_, err = s.Renew(ctx, nil)
	storetest.Check(t, err)
}

func ownConnectionsFollowTheHooksAndClose(t *testing.T, n tenant) {
	var closed atomic.Int64
	pool := n.pool(t, 1, func(c *pgxpool.Config) {
		// No connection finds the tables unless all three hooks have run on it.
		password := c.ConnConfig.Password
		c.ConnConfig.Password, c.ConnConfig.RuntimeParams["search_path"] = "expired", "missing"
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { c.Password = password; return nil }
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "SET app.tenant = 'hooks'")
			return err
		}
		c.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
			_, err := conn.Exec(ctx, "SELECT set_config('search_path', current_setting('app.tenant'), false)")
			return true, err
		}
		c.BeforeClose = func(*pgx.Conn) { closed.Add(1) }
	})
	b := postgres.NewFromPool(pool)
	holder, waiter := storetest.On(t, b), storetest.On(t, b)
	l := storetest.Lock(t, holder, "k")
	line := storetest.Line(t, "k", waiter)
	storetest.Eventually(t, "LISTEN", func() bool { return n.count(t, "COUNT(*)", "query LIKE 'LISTEN dsync%'") == 1 })
	storetest.PassDown(t, l, line...)

	storetest.Check(t, errors.Join(holder.Close(), waiter.Close(), b.Close()))
	if got := closed.Load(); got < 3 {
		t.Errorf("BeforeClose saw %d connections, want two for renewals and one for LISTEN", got)
	}
	storetest.Check(t, pool.Ping(t.Context()))
	storetest.Eventually(t, "only the pool's connection to be left", func() bool { return n.count(t, "COUNT(*)", "true") == 1 })
}

func refusingHookLeavesNoConnection(t *testing.T, n tenant) {
	var seen []*pgx.Conn // keeps the garbage collector from closing them
	errHook := errors.New("no token")
	for want, change := range map[string]func(*pgxpool.Config){
		"no token": func(c *pgxpool.Config) {
			c.AfterConnect = func(_ context.Context, conn *pgx.Conn) error { seen = append(seen, conn); return errHook }
		},
		"BeforeAcquire": func(c *pgxpool.Config) {
			c.BeforeAcquire = func(_ context.Context, conn *pgx.Conn) bool { seen = append(seen, conn); return false } //nolint:staticcheck // programs still set it
		},
	} {
		_, err := postgres.NewFromPool(n.pool(t, 1, change)).Open(t.Context(), backend.Config{Namespace: "n", TTL: time.Second})
		if err == nil || !strings.Contains(err.Error(), want) || !seen[len(seen)-1].IsClosed() {
			t.Errorf("Open returned %v; want %q, and the connection closed", err, want)
		}
	}
}

// everyStatementRuns uses a key that would break any statement that it was spliced into.
func everyStatementRuns(t *testing.T, n tenant) {
	const key = "'\\\x00\xff$1?"
	ctx := t.Context()
	b := postgres.NewFromPool(n.pool(t, 1, nil))
	s := pooltest.Session(t, b, time.Minute)
	leader := backend.Claim{Ref: backend.Ref{Key: key, ID: 1 << 63}, Weight: 1, Limit: 1, Value: key, Candidate: true}
	seq, granted, err := s.Enqueue(ctx, leader)
	storetest.Check(t, err)
	_, second, err := s.Enqueue(ctx, pooltest.Mutex(key, 2))
	storetest.Check(t, err)
	queue, err := s.Queue(ctx, key)
	storetest.Check(t, err)
	keys, err := s.Keys(ctx, "'")
	storetest.Check(t, err)
	renewal, err := s.Renew(ctx, nil)
	storetest.Check(t, err)
	if !granted || second || len(queue) != 2 || queue[0].Value != key || len(keys) != 1 || keys[0] != key || len(renewal.Live) != 2 {
		t.Fatalf("granted %t and %t, with the queue %v, the keys %q and the claims %v", granted, second, queue, keys, renewal.Live)
	}
	editor, _ := backend.As[backend.Editor](s)
	stamp, err := editor.Stamp(ctx, leader.Ref)
	storetest.Check(t, errors.Join(err, editor.SetValue(ctx, leader, stamp)))
	storetest.Check(t, s.Evict(ctx, key, seq))
	_, err = s.Wait(ctx, pooltest.Mutex(key, 2))
	storetest.Check(t, errors.Join(err, s.Remove(ctx, pooltest.Mutex(key, 2).Ref)))

	storetest.Check(t, errors.Join(s.Swap(ctx, key, "", "a", 0), s.Swap(ctx, key, "a", key, time.Hour)))
	if cell, err := s.Load(ctx, key); cell.Value != key || err != nil {
		t.Errorf("the cell holds %q, %v", cell.Value, err)
	}
	_, err = s.Describe(ctx)
	storetest.Check(t, errors.Join(err, s.Swap(ctx, key, key, "", 0), s.Revoke(ctx)))

	limiter := dsync.NewLimiter(storetest.On(t, b), key, dsync.Rate{N: 1, Per: time.Hour})
	storetest.Check(t, limiter.Wait(ctx))
	if status, err := limiter.Status(ctx); status.Remaining != 0 || err != nil {
		t.Errorf("the spent rate has %+v, %v", status, err)
	}
}
