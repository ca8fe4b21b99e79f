// Package sqlfence fences transactions in PostgreSQL, MySQL, MariaDB and
// SQLite. It imports no driver. Package fence explains fencing, and package
// pgxfence keeps the same fences with pgx's own transactions.
//
// A fenced transaction locks its resource's row, so a holder that is paused
// inside one delays its successor. Have the server end idle transactions, as
// PostgreSQL's idle_in_transaction_session_timeout does. Give SQLite a busy
// timeout.
package sqlfence

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencetable"
)

// A Fence keeps fences in the table dsync_fences, and implements fence.Fence.
// It is safe for concurrent use.
type Fence struct {
	table fencetable.Table[*sql.Tx]
}

// New returns the Fence in db, and creates its table if that is missing.
func New(ctx context.Context, db *sql.DB, d Dialect) (*Fence, error) {
	dialect, known := dialects[d]
	if db == nil || !known {
		return nil, fmt.Errorf("%w: a fence needs a database and one of the dialects", dsync.ErrInvalid)
	}
	if err := dialect.Create(ctx, querier{db}); err != nil {
		return nil, err
	}
	return &Fence{fencetable.Table[*sql.Tx]{DB: pool{querier{db}, db}, Dialect: dialect}}, nil
}

// Do raises the resource's fence to t and calls fn in the same transaction, so
// no transaction with another token overlaps it. If t is stale, Do returns
// [dsync.ErrStaleToken] without calling fn.
//
// If fn returns an error, its changes are rolled back, but the fence stays raised,
// because fn may already have read the resource.
func (f *Fence) Do(ctx context.Context, resource string, t dsync.Token, fn func(*sql.Tx) error) error {
	return f.table.Do(ctx, resource, t, fn)
}

// DoRead is Do for a reader's token, which raises nothing. It returns
// [dsync.ErrStaleToken] if a later writer may have changed what fn has read.
// If fn has failed as well, the error matches both.
//
// On MySQL, DoRead waits at its end for any Do that is running on the resource,
// so do not call it from inside one.
func (f *Fence) DoRead(ctx context.Context, resource string, t dsync.Token, fn func(*sql.Tx) error) error {
	return f.table.DoRead(ctx, resource, t, fn)
}

// Raise raises the resource's fence to t, or returns [dsync.ErrStaleToken]. Call it
// before reading outside Do.
func (f *Fence) Raise(ctx context.Context, resource string, t dsync.Token) error {
	return f.Do(ctx, resource, t, func(*sql.Tx) error { return nil })
}

// Check returns [dsync.ErrStaleToken] if t is below the resource's fence.
func (f *Fence) Check(ctx context.Context, resource string, t dsync.Token) error {
	return f.table.Check(ctx, resource, t)
}
