package sqlfence

import (
	"context"
	"database/sql"

	"github.com/dsync-go/dsync/internal/fencetable"
)

// A querier is a [fencetable.Querier] on a pool or a transaction.
type querier struct {
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
}

func (q querier) Exec(ctx context.Context, query string, args ...any) error {
	_, err := q.on.ExecContext(ctx, query, args...)
	return err
}

func (q querier) Token(ctx context.Context, query string, resource []byte) (token int64, err error) {
	err = q.on.QueryRowContext(ctx, query, resource).Scan(&token)
	return token, err
}

// A pool is a [fencetable.DB].
type pool struct {
	querier
	db *sql.DB
}

func (p pool) Begin(ctx context.Context) (fencetable.Tx, *sql.Tx, error) {
	tx, err := p.db.BeginTx(ctx, nil)
	return transaction{querier{tx}, tx}, tx, err
}

type transaction struct {
	querier
	tx *sql.Tx
}

func (t transaction) Commit(context.Context) error { return t.tx.Commit() }
func (t transaction) Rollback(context.Context)     { _ = t.tx.Rollback() }
