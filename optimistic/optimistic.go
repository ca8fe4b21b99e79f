// Package optimistic updates a SQL row without a lock: it reads the row with its
// version, and writes it back only if the version has not changed.
//
// That is enough when all the work is on one row, can be repeated, and seldom
// collides. Every writer of the row must raise its version.
package optimistic

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/tasks"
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
	p, err := t.plan(columns)
	if err != nil {
		return fmt.Errorf("%w: %w", dsync.ErrInvalid, err)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		done, err := t.attempt(ctx, p, key, change)
		if err != nil {
			return fmt.Errorf("dsync: updating %s: %w", t.Name, err)
		}
		if done {
			return nil
		}
		tasks.Sleep(ctx, rand.N(pause)) // if ctx ends, the next attempt reports it
	}
}

func (t Table[K]) attempt(ctx context.Context, p plan, key K, change func() error) (done bool, _ error) {
	version, err := t.read(ctx, p, key)
	if err == nil {
		err = change()
	}
	if err != nil {
		return false, err
	}
	result, err := t.DB.ExecContext(ctx, p.update, append(p.fields, key, version)...)
	if err != nil {
		return false, err // not retried, since it may have taken effect
	}
	changed, err := result.RowsAffected() // the version always changes, so MySQL counts the row too
	return changed > 0, err
}

func (t Table[K]) read(ctx context.Context, p plan, key K) (version int64, _ error) {
	rows, err := t.DB.QueryContext(ctx, p.query, key)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	found := 0
	for ; rows.Next(); found++ {
		if err := rows.Scan(append(p.fields, &version)...); err != nil {
			return 0, err
		}
	}
	switch {
	case rows.Err() != nil:
		return 0, rows.Err()
	case found == 0:
		return 0, sql.ErrNoRows
	case found > 1:
		return 0, fmt.Errorf("column %s is not unique", t.Key)
	}
	return version, nil
}
