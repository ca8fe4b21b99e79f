package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

// postgresTests has the growth tests that only PostgreSQL needs.
type postgresTests struct{ db *testserver.Database }

func postgresGrowth(db *testserver.Database) []growthTest {
	t := postgresTests{db}
	return []growthTest{{"connections", t.idleConnections}, {"pgbouncer", t.throughPgBouncer}, {"snapshot", t.oldSnapshot}}
}

// idleConnections first has two clients fill their pools and wait for each other.
func (t postgresTests) idleConnections(_ context.Context, s site) []growthRow {
	const clients = 2
	counter := startRelay(s.host, s.addr, 0)
	locks := dsyncLocks(opener(urlAt(t.db.Server, counter.addr)), quiet)
	r := connect(contender{name: "dsync", connect: locks, requests: func() int { return 0 }}, workload{clients: clients, goroutines: 8}, newKey())
	defer r.close()
	conns := func() string { return fmt.Sprint(float64(counter.conns.Load()) / clients) }
	r.run(s.window)
	busy := conns()
	time.Sleep(s.idle)
	return []growthRow{{measure: fmt.Sprintf("Connections of a client, from busy to idle for %g s", s.idle.Seconds()), from: busy, to: conns()}}
}

// throughPgBouncer has each client keep a lease while it takes a turn on a key that it shares
// with nine others. The leases are kept for longer than they would last with no renewal.
func (t postgresTests) throughPgBouncer(ctx context.Context, s site) []growthRow {
	n, prefix := s.pooledClients, newKey()
	open := opener(t.startPgBouncer(s.host, 6*n).URL)
	clients, leases := make([]opened, n), make([]*dsync.Lease, n)
	defer each(n, 250, func(i int) {
		if clients[i].Client != nil {
			clients[i].Close()
		}
	})
	each(n, 16, func(i int) {
		clients[i] = open(quiet)
		var err error
		leases[i], err = dsync.NewMutex(clients[i].Client, fmt.Sprint(prefix, "-own-", i)).Acquire(ctx)
		must(err)
	})
	expiry := time.Now().Add(s.idle)
	each(n, 100, func(i int) {
		l, err := dsync.NewMutex(clients[i].Client, fmt.Sprint(prefix, "-shared-", i/10)).Acquire(ctx)
		must(err)
		must(l.Release())
	})
	time.Sleep(time.Until(expiry))
	var kept atomic.Int64
	each(n, 32, func(i int) {
		if leases[i].Release() == nil {
			kept.Add(1)
		}
	})
	return []growthRow{{measure: fmt.Sprintf("Clients that lock and keep a lease, of %s through PgBouncer", count(n)), to: count(int(kept.Load()))}}
}

// startPgBouncer starts a pooler that accepts so many connections, and has PgBouncer's default pool.
func (t postgresTests) startPgBouncer(h *host, conns int) *testserver.Database {
	pooler := testpostgres.StartPgBouncer(h, t.db)
	pooler.Kill()
	path := filepath.Join(pooler.Dir(), "pgbouncer.ini")
	config, err := os.ReadFile(path)
	must(err)
	testserver.WriteShared(h, path, fmt.Sprintf("%smax_client_conn = %d\ndefault_pool_size = 20\n", config, conns))
	pooler.Start()
	return pooler
}

// oldSnapshot measures a hot key before and while a snapshot keeps PostgreSQL from clearing its dead rows.
func (t postgresTests) oldSnapshot(ctx context.Context, s site) []growthRow {
	t.db.Exec("VACUUM") // clears the dead rows of earlier tests
	server, key := s.direct(), newKey()
	hot := func(opts ...dsync.ClientOption) *rig {
		r := connect(contender{name: "dsync", connect: dsyncLocks(server.open, opts...), requests: server.requests}, s.workload("hot"), key)
		s.host.Cleanup(r.close)
		return r
	}
	usual, noHandoff := hot(), hot(dsync.WithHandoff(0))
	cost := func(r *rig) float64 { return 1000 / r.run(s.long()).rate }
	usualBefore, noHandoffBefore := cost(usual), cost(noHandoff)

	tx, err := t.db.DB(s.host).BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	must(err)
	defer func() { _ = tx.Rollback() }()
	must(errOf(tx.ExecContext(ctx, "SELECT count(*) FROM row_locks"))) // takes the snapshot
	noHandoff.run(s.snapshotAge * 5 / 6)                               // with its time to settle, that is the whole age

	measure := fmt.Sprintf("Time for each grant on a hot key, from no snapshot to one %g s old", s.snapshotAge.Seconds())
	return []growthRow{
		compared(measure, "%.3f ms", usualBefore, cost(usual)),
		compared("The same, with no hand-off", "%.3f ms", noHandoffBefore, cost(noHandoff)),
	}
}
