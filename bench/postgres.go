package main

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/sqlstore"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

const rowLock, advisory = "row lock", "advisory lock"

func startPostgres(h *host) deployment {
	s := testpostgres.Start(h, "-N", "1200") // enough connections for the largest semaphore test
	s.Exec("CREATE TABLE row_locks (name TEXT PRIMARY KEY, owner TEXT NOT NULL)")
	return deployment{
		addr:   s.Addr,
		at:     func(addr string) *server { return postgresAt(urlAt(s.Server, addr)) },
		growth: postgresGrowth(s),
	}
}

func postgresAt(url string) *server {
	config, err := pgx.ParseConfig(url)
	must(err)
	var writes atomic.Int64
	config.DialFunc = countingDialer(func([]byte) { writes.Add(1) }) // pgx writes once for each round trip
	requests := func() int { return int(writes.Load()) }

	// Each goroutine of a peer has a connection to itself.
	connected := func(with func(w workload, conn *pgx.Conn, key string) lock) func(workload) client {
		return func(w workload) client {
			var conns []*pgx.Conn
			return client{
				lock: func(key string) lock {
					conn, err := pgx.ConnectConfig(background, config)
					must(err)
					conns = append(conns, conn)
					return with(w, conn, key)
				},
				close: func() {
					for _, conn := range conns {
						conn.Close(background)
					}
				},
			}
		}
	}
	dial := func() (backend.Backend, func()) {
		db := stdlib.OpenDB(*config) // as a URL would make it, but counted
		db.SetMaxOpenConns(sqlstore.PoolSize)
		db.SetMaxIdleConns(sqlstore.PoolSize)
		return postgres.New(db), func() { db.Close() }
	}
	return &server{requests: requests, maxClients: 100, open: through(dial), dial: dial, peers: []contender{
		{name: advisory, role: peer, requests: requests, connect: connected(func(_ workload, conn *pgx.Conn, key string) lock {
			unlock := func() error {
				return errOf(conn.Exec(background, "SELECT pg_advisory_unlock(hashtextextended($1, 0))", key))
			}
			return func(ctx context.Context) (func() error, error) {
				return unlock, errOf(conn.Exec(ctx, "SELECT pg_advisory_lock(hashtextextended($1, 0))", key))
			}
		})},
		{name: rowLock, role: peer, requests: requests, connect: connected(func(w workload, conn *pgx.Conn, key string) lock {
			owner := rand.Text()
			unlock := func() error {
				return errOf(conn.Exec(background, "DELETE FROM row_locks WHERE name = $1 AND owner = $2", key, owner))
			}
			return func(ctx context.Context) (func() error, error) {
				for ; ; time.Sleep(w.NextBackoff()) {
					if tag, err := conn.Exec(ctx, "INSERT INTO row_locks VALUES ($1, $2) ON CONFLICT DO NOTHING", key, owner); err != nil || tag.RowsAffected() == 1 {
						return unlock, err
					}
				}
			}
		})},
	}}
}

func errOf[T any](_ T, err error) error { return err }
