// Package postgres is the dsync backend for PostgreSQL, on pgx.
//
// It registers the URLs postgres:// and postgresql://, with every option that
// pgx reads, such as sslmode, sslrootcert and search_path:
//
//	postgres://user:password@host:5432/db?sslmode=verify-full
//
// A program that has a pool already passes it to [NewFromPool], or to [New] if it
// is a [sql.DB].
//
// Claims are rows, so a held lock does not keep a connection busy. The tables are
// created on first use, or beforehand from [Schema]. A client that waits opens one
// more connection, outside the pool, for LISTEN, and closes it when it has been unused
// for ten seconds. Through a pooler such as PgBouncer it polls instead.
//
// All of dsync's guarantees hold as long as the database keeps what it committed.
package postgres

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

//go:embed schema.sql
var schema string

//go:embed delete.sql
var deleteClaim string

const (
	// A retry must write too, or its commit would not wait for a standby.
	rewrite = "UPDATE SET since = dsync_claims.since"

	// A subquery hides an array's length from the planner, which would otherwise plan
	// the statement again for each call.
	fromHashes = " FROM unnest((SELECT ?::bigint[])) hash"
	fromArrays = `SELECT queue, ?::bigint, id, weight, weight_limit, ?::bytea, value, candidate, {now} FROM unnest(
		(SELECT ?::bytea[]), (SELECT ?::bigint[]), (SELECT ?::bigint[]), (SELECT ?::bigint[]), (SELECT ?::bytea[]), (SELECT ?::boolean[])
		) AS claim (queue, id, weight, weight_limit, value, candidate)`
)

// lock returns the two forms of a statement that locks the queue written hash.
func lock(statement string) sqlstore.Lock {
	return sqlstore.Lock{One: strings.Replace(statement, "(hash)", "(?)", 1), Many: statement + fromHashes}
}

// Schema returns the statements that create dsync's tables, for use when the
// application has no right to create tables.
func Schema() string { return schema }

// A Backend keeps queues in PostgreSQL.
type Backend struct {
	source source
	store  *sqlstore.Store // nil if NewFromPool was given no pool
}

// New returns a backend on a pool that the caller owns, which must come from
// pgx's package stdlib. Behind a PgBouncer older than 1.21, give that pool
// default_query_exec_mode=cache_describe.
//
// While a client is open, one of the pool's connections is kept for renewals and
// releases, so the pool should allow at least two. To replace that connection while
// the pool is full, the backend briefly raises the pool's limit by one.
//
// If db is nil, [Backend.Open] fails.
func New(db *sql.DB) *Backend { return newOn(db, sqlSource{db}) }

// newOn returns a backend whose source borrows from db.
func newOn(db *sql.DB, source source) *Backend {
	b := &Backend{source: source}
	b.store = sqlstore.New(db, b.dialect())
	return b
}

// NewFromPool returns a backend on a pool that the caller owns, of any size and
// with any DefaultQueryExecMode.
//
// Each client opens one connection outside the pool for renewals and releases, so
// a busy pool never makes it lose a lease. That connection, and the one for LISTEN, are
// made from the pool's configuration, with its BeforeConnect, AfterConnect,
// PrepareConn and BeforeClose. Closing the client closes both.
//
// All other calls borrow from the pool, and wait if it is busy. So acquire a lock
// before beginning a transaction.
//
// If pool is nil, [Backend.Open] fails.
func NewFromPool(pool *pgxpool.Pool) *Backend {
	if pool == nil {
		return new(Backend)
	}
	source := poolSource{pool}
	b := &Backend{source: source}
	b.store = sqlstore.NewBeside(source, source, b.dialect())
	return b
}

func (b *Backend) dialect() sqlstore.Dialect {
	return sqlstore.Dialect{
		Name:     "PostgreSQL",
		Version:  "SELECT current_setting('server_version')",
		Settings: settings,
		Schema:   schema,
		Now:      "(extract(epoch FROM clock_timestamp()) * 1000 - 0.5)::bigint", // now() is from before any lock wait
		Numbered: true,
		// A sequence ignores the order of commits; the lock makes the two agree.
		Lock:         lock(plainScans + ", pg_advisory_xact_lock(hash)"),
		LockToRemove: lock(plainScans + ", set_config('lock_timeout', ?, true), pg_advisory_xact_lock(hash), set_config('synchronous_commit', 'off', true)"),
		Insert:       sqlstore.InsertFirst + rewrite + keepOrder,
		InsertArrays: sqlstore.InsertInto + fromArrays + " ON CONFLICT (session, id) DO " + rewrite + keepOrder,
		// A commit becomes visible if its client gives up waiting for the standby.
		Unreplicated: hasSyncStandby,
		Delete:       deleteClaim,
		InsertCell:   "INSERT " + sqlstore.IntoCells + " ON CONFLICT DO NOTHING",
		Announce:     "SELECT pg_notify('dsync', ?::bigint::text || 'c')",
		Width:        2,
		Batch:        128,
		RemoveBatch:  256,
		Spend:        b.spend,
		SpendWidth:   8,
		// A sweep that never waits cannot be part of a deadlock.
		DropCells: `DELETE FROM dsync_cells WHERE name = ANY (ARRAY(
			SELECT name FROM dsync_cells WHERE name {names} AND expires <= {now} FOR UPDATE SKIP LOCKED))`,
		Listen:   b.listen,
		Run:      b.run,
		Classify: classifyWithOrder,
	}
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	if b.store == nil {
		return nil, backend.Permanent(errors.New("the PostgreSQL backend was given a nil *pgxpool.Pool: pass NewFromPool the one that pgxpool.New returns"))
	}
	return b.store.Open(ctx, cfg)
}

// Close does nothing. The pool is the caller's, and each client closes the
// connections that it has opened beside the pool.
func (b *Backend) Close() error { return nil }
