// Package fencetable keeps fences in the table dsync_fences, for packages sqlfence
// and pgxfence. Their documentation states the contracts. It imports no driver.
package fencetable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencing"
)

// A Querier runs statements.
type Querier interface {
	Exec(ctx context.Context, query string, args ...any) error

	// Token returns the one value that query selects, or an error that matches [sql.ErrNoRows].
	Token(ctx context.Context, query string, resource []byte) (int64, error)
}

// A DB also begins transactions. T is the driver's own type for one.
type DB[T any] interface {
	Querier
	Begin(context.Context) (Tx, T, error)
}

// A Tx is a transaction.
type Tx interface {
	Querier
	Commit(context.Context) error
	Rollback(context.Context) // does nothing after Commit, and works after the context has ended
}

// Create creates the table if it is missing. It runs statements that may fail.
func (d Dialect) Create(ctx context.Context, q Querier) error {
	exists := func() error {
		_, err := level(ctx, q, d.read, "any")
		return err
	}
	if exists() == nil {
		return nil
	}
	creating := q.Exec(ctx, d.Schema) // may fail only because another process has won
	if err := exists(); err != nil {
		return fmt.Errorf("dsync: creating dsync_fences (an administrator can, from the fence's Schema): %w", cmp.Or(creating, err))
	}
	return nil
}

// A Table is the fences of one database.
type Table[T any] struct {
	DB      DB[T]
	Dialect Dialect
}

// Do raises the fence and calls fn in one transaction. If fn fails, only the raise is committed.
func (f Table[T]) Do(ctx context.Context, resource string, t dsync.Token, fn func(T) error) error {
	return f.transact(ctx, resource, t, func(tx Tx, own T) error {
		if err := tx.Exec(ctx, f.Dialect.raise, []byte(resource), int64(t)); err != nil {
			return fencing.Failed(resource, err)
		}
		if err := admit(ctx, tx, f.Dialect.reread, resource, t); err != nil {
			return err
		}
		if err := tx.Exec(ctx, "SAVEPOINT dsync_fence"); err != nil {
			return fencing.Failed(resource, err)
		}
		result := fn(own)
		if result != nil {
			if err := tx.Exec(ctx, "ROLLBACK TO SAVEPOINT dsync_fence"); err == nil {
				_ = tx.Commit(ctx) // the caller hears of a failure either way
			}
		}
		return result
	})
}

// DoRead checks the fence before and after fn, in one transaction.
func (f Table[T]) DoRead(ctx context.Context, resource string, t dsync.Token, fn func(T) error) error {
	called := false
	err := f.transact(ctx, resource, t, func(tx Tx, own T) error {
		if err := admit(ctx, tx, f.Dialect.read, resource, t); err != nil {
			return err
		}
		called = true
		if err := fn(own); err != nil {
			return err
		}
		return admit(ctx, tx, f.Dialect.recheck, resource, t)
	})
	if err == nil || !called || errors.Is(err, dsync.ErrStaleToken) {
		return err
	}
	// A later writer may be the cause: under snapshot isolation, the database
	// fails a locking read of a row that has changed.
	if stale := f.Check(ctx, resource, t); errors.Is(stale, dsync.ErrStaleToken) {
		return fmt.Errorf("%w; the read failed: %w", stale, err)
	}
	return err
}

// Check returns [dsync.ErrStaleToken] if t is below the resource's fence.
func (f Table[T]) Check(ctx context.Context, resource string, t dsync.Token) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	return admit(ctx, f.DB, f.Dialect.read, resource, t)
}

func (f Table[T]) transact(ctx context.Context, resource string, t dsync.Token, body func(Tx, T) error) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	tx, own, err := f.DB.Begin(ctx)
	if err != nil {
		return fencing.Failed(resource, err)
	}
	defer tx.Rollback(ctx)
	if err := body(tx, own); err != nil {
		return err
	}
	return fencing.Failed(resource, tx.Commit(ctx))
}

func level(ctx context.Context, q Querier, query, resource string) (dsync.Token, error) {
	fence, err := q.Token(ctx, query, []byte(resource))
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return dsync.Token(fence), err
}

func admit(ctx context.Context, q Querier, query, resource string, t dsync.Token) error {
	fence, err := level(ctx, q, query, resource)
	if err != nil {
		return fencing.Failed(resource, err)
	}
	return fencing.Admit(resource, t, fence)
}
