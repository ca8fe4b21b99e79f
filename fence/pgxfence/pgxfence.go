// Package pgxfence fences pgx's own transactions in PostgreSQL. Package fence
// explains fencing. The table and its rows are those of package sqlfence, so
// programs that use either package fence each other.
//
// A fenced transaction locks its resource's row, so a holder that is paused
// inside one delays its successor. Set idle_in_transaction_session_timeout to
// have the server end such a transaction.
package pgxfence

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencetable"
	"github.com/dsync-go/dsync/internal/nilcheck"
)

// A DB is a *pgxpool.Pool, a *pgxpool.Conn, a [*pgx.Conn] or a [pgx.Tx].
type DB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// A Fence keeps fences in the table dsync_fences, and implements fence.Fence.
// It is safe for concurrent use if its DB is a pool.
type Fence struct {
	table fencetable.Table[pgx.Tx]
}

// Schema returns the statement that creates the table of fences, for use when the
// application has no right to create tables.
func Schema() string { return fencetable.Postgres.Schema }

// New returns the Fence in db, and creates its table if that is missing. If db is
// a transaction, the Fence works as one from [Fence.WithTx] does.
func New(ctx context.Context, db DB) (*Fence, error) {
	if nilcheck.Is(db) {
		return nil, fmt.Errorf("%w: a fence needs a pool, a connection or a transaction", dsync.ErrInvalid)
	}
	if err := fencetable.Postgres.Create(ctx, isolated{db}); err != nil {
		return nil, err
	}
	return on(db), nil
}

func on(db DB) *Fence {
	return &Fence{fencetable.Table[pgx.Tx]{DB: driver{db}, Dialect: fencetable.Postgres}}
}

// WithTx returns a Fence that works inside tx, a transaction that the caller has
// begun and will end. It makes no request. Call its Raise before tx reads the
// resource, and roll back if Raise fails. Transactions with other tokens then wait
// until tx ends.
//
// If tx is rolled back, so is the raise. Use nothing that such a transaction has read.
func (f *Fence) WithTx(tx pgx.Tx) *Fence { return on(tx) }

// Do raises the resource's fence to t and calls fn in the same transaction, so
// no transaction with another token overlaps it. If t is stale, Do returns
// [dsync.ErrStaleToken] without calling fn.
//
// If fn returns an error, its changes are rolled back, but the fence stays raised,
// because fn may already have read the resource.
func (f *Fence) Do(ctx context.Context, resource string, t dsync.Token, fn func(pgx.Tx) error) error {
	return f.table.Do(ctx, resource, t, fn)
}

// DoRead is Do for a reader's token, which raises nothing. It returns
// [dsync.ErrStaleToken] if a later writer may have changed what fn has read.
// If fn has failed as well, the error matches both.
func (f *Fence) DoRead(ctx context.Context, resource string, t dsync.Token, fn func(pgx.Tx) error) error {
	return f.table.DoRead(ctx, resource, t, fn)
}

// Raise raises the resource's fence to t, or returns [dsync.ErrStaleToken]. Call it
// before reading outside Do.
func (f *Fence) Raise(ctx context.Context, resource string, t dsync.Token) error {
	return f.Do(ctx, resource, t, func(pgx.Tx) error { return nil })
}

// Check returns [dsync.ErrStaleToken] if t is below the resource's fence.
func (f *Fence) Check(ctx context.Context, resource string, t dsync.Token) error {
	return f.table.Check(ctx, resource, t)
}
