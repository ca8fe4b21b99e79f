// Package optimistic updates a SQL row without a lock: it reads the row with its
// version, and writes it back only if the version has not changed.
//
// That is enough when all the work is on one row, can be repeated, and seldom
// collides. Every writer of the row must raise its version.
//
// Package pgxoptimistic does the same with pgx's own pools and transactions.
package optimistic

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/versioned"
)

// A Dialect is a kind of database.
type Dialect int

// The dialects. MySQL covers MariaDB. Give SQLite a busy timeout.
const (
	Postgres Dialect = iota + 1
	MySQL
	SQLite
)

// A Table is a table with a unique key of type K and an integer version. Names
// are 1 to 63 letters, digits and _, and are quoted, so in PostgreSQL their case
// matters.
type Table[K comparable] struct {
	DB      *sql.DB
	Dialect Dialect
	Name    string // may be schema.table
	Key     string // the key's column
	Version string // the version's column, which must not be NULL
}

// Columns maps names of columns to pointers, as [sql.Rows.Scan] takes them.
type Columns map[string]any

// Update reads columns from the row with that key, calls change, and writes
// back what they then hold, raising the version. If someone else has raised it
// first, Update starts again after a pause, until ctx ends. So change may be
// called many times, and should do nothing but compute.
//
// An error from change or the database ends the update, and is wrapped in the
// result; with no such row that is [sql.ErrNoRows]. A bad name gets
// [dsync.ErrInvalid].
func (t Table[K]) Update(ctx context.Context, key K, columns Columns, change func() error) error {
	if t.DB == nil || t.Dialect < Postgres || t.Dialect > SQLite {
		return fmt.Errorf("%w: an update needs a database and one of the dialects", dsync.ErrInvalid)
	}
	table := versioned.Table[K]{DB: pool{t.DB}, Postgres: t.Dialect == Postgres, Name: t.Name, Key: t.Key, Version: t.Version}
	return table.Update(ctx, key, columns, change)
}

// A pool is a [versioned.DB].
type pool struct{ db *sql.DB }

func (p pool) Read(ctx context.Context, query string, args, dest []any) (found int, _ error) {
	rows, err := p.db.QueryContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for ; rows.Next(); found++ {
		if err := rows.Scan(dest...); err != nil {
			return 0, err
		}
	}
	if err = rows.Err(); err == nil && found == 0 {
		err = sql.ErrNoRows
	}
	return found, err
}

func (p pool) Write(ctx context.Context, query string, args []any) (int64, error) {
	result, err := p.db.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected() // the version always changes, so MySQL counts the row too
}
