package fencesuite_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/pgxfence"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

func startPostgresAccount(t *testing.T) string {
	server := testpostgres.Start(t)
	server.Exec("CREATE TABLE account (balance INTEGER)", "INSERT INTO account VALUES (0)")
	return server.URL
}

func pgxAccount(t *testing.T, url string) account {
	const update = "UPDATE account SET balance = $1"
	ctx := t.Context()
	pool, err := pgxpool.New(ctx, url)
	storetest.Check(t, err)
	t.Cleanup(pool.Close)
	f, err := pgxfence.New(ctx, pool)
	storetest.Check(t, err)
	return account{
		Fence: f,
		read: func(token dsync.Token) (n int, err error) {
			err = f.Do(ctx, resource, token, func(tx pgx.Tx) error { return tx.QueryRow(ctx, "SELECT balance FROM account").Scan(&n) })
			return n, err
		},
		write: func(token dsync.Token, n int) error {
			if token == 0 {
				return errOf(pool.Exec(ctx, update, n))
			}
			return f.Do(ctx, resource, token, func(tx pgx.Tx) error { return errOf(tx.Exec(ctx, update, n)) })
		},
	}
}
