// Package pgxoptimistic is package optimistic for pgx's own pools, connections and
// transactions. It updates a row without a lock: it reads the row with its version,
// and writes it back only if the version has not changed.
//
// Every writer of the row must raise its version. Programs that use either package
// can share a table.
package pgxoptimistic

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/nilcheck"
	"github.com/dsync-go/dsync/internal/versioned"
)

// A DB is a *pgxpool.Pool, a *pgxpool.Conn, a [*pgx.Conn] or a [pgx.Tx].
type DB interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
}

// A Table is a table with a unique key of type K and an integer version. Names
// are 1 to 63 letters, digits and _, and are quoted, so their case matters.
// It is safe for concurrent use if DB is a pool.
type Table[K comparable] struct {
	DB      DB
	Name    string // may be schema.table
	Key     string // the key's column
	Version string // the version's column, which must not be NULL
}

// Columns maps names of columns to pointers, as the Scan of [pgx.Rows] takes them.
type Columns map[string]any

// Update reads columns from the row with that key, calls change, and writes
// back what they then hold, raising the version. If someone else has raised it
// first, Update starts again after a pause, until ctx ends. So change may be
// called many times, and should do nothing but compute.
//
// A transaction at REPEATABLE READ or above cannot see the newer row. There a
// conflict returns PostgreSQL's serialization failure, and the caller must repeat
// the whole transaction.
//
// An error from change or the database ends the update, and is wrapped in the
// result; with no such row that is [pgx.ErrNoRows]. A bad name gets
// [dsync.ErrInvalid].
func (t Table[K]) Update(ctx context.Context, key K, columns Columns, change func() error) error {
	if nilcheck.Is(t.DB) {
		return fmt.Errorf("%w: an update needs a pool, a connection or a transaction", dsync.ErrInvalid)
	}
	table := versioned.Table[K]{DB: driver{t.DB}, Postgres: true, Name: t.Name, Key: t.Key, Version: t.Version}
	return table.Update(ctx, key, columns, change)
}

// A driver is a [versioned.DB].
type driver struct{ db DB }

func (d driver) Read(ctx context.Context, query string, args, dest []any) (found int, _ error) {
	rows, err := d.db.Query(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	_, err = pgx.ForEachRow(rows, dest, func() error { found++; return nil })
	if err == nil && found == 0 {
		err = pgx.ErrNoRows
	}
	return found, err
}

func (d driver) Write(ctx context.Context, query string, args []any) (int64, error) {
	tag, err := d.db.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}
