package main

import (
	"context"
	"crypto/rand"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/sqlstore"
	"github.com/dsync-go/dsync/internal/testserver"
)

const rowLock, advisory = "row lock", "advisory lock"

// A countedConn counts writes, of which pgx makes one for each round trip.
type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func startPostgres(h *host) *server {
	s := testserver.Postgres(h)
	s.Exec("CREATE TABLE row_locks (name TEXT PRIMARY KEY, owner TEXT NOT NULL)")
	config, err := pgx.ParseConfig(s.URL)
	must(err)
	var writes atomic.Int64
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return countedConn{conn, &writes}, err
	}
	requests := func() int { return int(writes.Load()) }

	// Each goroutine of a peer has a connection to itself.
	connected := func(with func(conn *pgx.Conn, key string) lock) func(workload) client {
		return func(workload) client {
			var conns []*pgx.Conn
			return client{
				lock: func(key string) lock {
					conn, err := pgx.ConnectConfig(background, config)
					must(err)
					conns = append(conns, conn)
					return with(conn, key)
				},
				close: func() {
					for _, conn := range conns {
						conn.Close(background)
					}
				},
			}
		}
	}
	return &server{requests: requests, maxClients: 100, open: func(opts ...dsync.ClientOption) *dsync.Client {
		db := stdlib.OpenDB(*config) // as a URL would make it, but counted
		db.SetMaxOpenConns(sqlstore.PoolSize)
		db.SetMaxIdleConns(sqlstore.PoolSize)
		db.SetConnMaxIdleTime(5 * time.Second)
		h.Cleanup(func() { db.Close() })
		c, err := dsync.NewClient(postgres.New(db), opts...)
		must(err)
		must(c.Ping(background))
		return c
	}, peers: []contender{
		{name: advisory, role: peer, requests: requests, connect: connected(func(conn *pgx.Conn, key string) lock {
			unlock := func() error {
				return errOf(conn.Exec(background, "SELECT pg_advisory_unlock(hashtextextended($1, 0))", key))
			}
			return func() (func() error, error) {
				return unlock, errOf(conn.Exec(background, "SELECT pg_advisory_lock(hashtextextended($1, 0))", key))
			}
		})},
		{name: rowLock, role: peer, requests: requests, connect: connected(func(conn *pgx.Conn, key string) lock {
			owner := rand.Text()
			unlock := func() error {
				return errOf(conn.Exec(background, "DELETE FROM row_locks WHERE name = $1 AND owner = $2", key, owner))
			}
			return func() (func() error, error) {
				for ; ; time.Sleep(time.Millisecond) {
					if tag, err := conn.Exec(background, "INSERT INTO row_locks VALUES ($1, $2) ON CONFLICT DO NOTHING", key, owner); err != nil || tag.RowsAffected() == 1 {
						return unlock, err
					}
				}
			}
		})},
	}}
}

func errOf[T any](_ T, err error) error { return err }
