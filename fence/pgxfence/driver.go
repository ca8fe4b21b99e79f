package pgxfence

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dsync-go/dsync/internal/fencetable"
)

// rollbackTimeout limits a rollback. pgx then closes the connection, which rolls back too.
const rollbackTimeout = 2 * time.Second

// A driver is a [fencetable.DB].
type driver struct{ db DB }

func (d driver) Exec(ctx context.Context, query string, args ...any) error {
	_, err := d.db.Exec(ctx, query, args...)
	return err
}

func (d driver) Token(ctx context.Context, query string, resource []byte) (token int64, err error) {
	err = d.db.QueryRow(ctx, query, resource).Scan(&token)
	return token, err
}

func (d driver) Begin(ctx context.Context) (fencetable.Tx, pgx.Tx, error) {
	tx, err := d.db.Begin(ctx)
	return transaction{driver{tx}, tx}, tx, err
}

type transaction struct {
	driver
	tx pgx.Tx
}

// Commit leaves the transaction for Rollback if ctx has ended. pgx would mark a
// savepoint as closed, and leave its changes in the caller's transaction.
func (t transaction) Commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return t.tx.Commit(ctx)
}

func (t transaction) Rollback(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	_ = t.tx.Rollback(ctx)
}

// An isolated querier gives each statement a transaction or a savepoint of its own,
// so that one which fails does not abort the caller's transaction.
type isolated struct{ db DB }

func (i isolated) Exec(ctx context.Context, query string, args ...any) error {
	return pgx.BeginFunc(ctx, i.db, func(tx pgx.Tx) error { return driver{tx}.Exec(ctx, query, args...) })
}

func (i isolated) Token(ctx context.Context, query string, resource []byte) (token int64, err error) {
	err = pgx.BeginFunc(ctx, i.db, func(tx pgx.Tx) error {
		token, err = driver{tx}.Token(ctx, query, resource)
		return err
	})
	return token, err
}
