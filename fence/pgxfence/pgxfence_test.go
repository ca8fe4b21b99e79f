package pgxfence_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/pgxfence"
	"github.com/dsync-go/dsync/fence/sqlfence"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestNewRefusesNil(t *testing.T) {
	for _, db := range []pgxfence.DB{nil, (*pgxpool.Pool)(nil)} {
		_, err := pgxfence.New(t.Context(), db)
		is(t, err, dsync.ErrInvalid)
	}
}

// Package fencesuite has the tests that all fences share.
func TestFence(t *testing.T) {
	ctx, server := t.Context(), testpostgres.Start(t)
	server.Exec("CREATE TABLE work (name TEXT)", "CREATE TABLE stock (id INTEGER, count INTEGER)")
	db := server.DB(t)
	connect := func(t *testing.T, options string) *pgx.Conn {
		conn, err := pgx.Connect(ctx, server.URL+options)
		storetest.Check(t, err)
		t.Cleanup(func() { conn.Close(ctx) })
		return conn
	}
	begin := func(t *testing.T) pgx.Tx {
		tx, err := connect(t, "").Begin(ctx)
		storetest.Check(t, err)
		return tx
	}
	// work adds a row with the test's name, and then returns what after does.
	work := func(t *testing.T, after func() error) func(pgx.Tx) error {
		return func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO work VALUES ($1)", t.Name())
			storetest.Check(t, err)
			return after()
		}
	}
	succeed := func() error { return nil }
	hasRows := func(t *testing.T, want int) {
		t.Helper()
		if got := storetest.Count(t, db, "SELECT COUNT(*) FROM work WHERE name = $1", t.Name()); got != want {
			t.Errorf("%d rows were committed, want %d", got, want)
		}
	}

	first := begin(t) // the table is missing, which must not abort it
	_, err := pgxfence.New(ctx, first)
	storetest.Check(t, errors.Join(err, first.Commit(ctx)))
	f, err := pgxfence.New(ctx, connect(t, ""))
	storetest.Check(t, err)
	other, err := sqlfence.New(ctx, db, sqlfence.Postgres)
	storetest.Check(t, err)

	t.Run("pgx in any mode and database/sql fence each other", func(t *testing.T) {
		for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
			f, err := pgxfence.New(ctx, connect(t, "?default_query_exec_mode="+mode))
			storetest.Check(t, err)
			resource := mode + "'\\\x00\xff"
			is(t, other.Raise(ctx, resource, 1<<60+1), nil)
			is(t, f.Do(ctx, resource, 1<<60, work(t, succeed)), dsync.ErrStaleToken)
			is(t, f.Do(ctx, resource, 1<<60+2, work(t, succeed)), nil)
			is(t, other.Raise(ctx, resource, 1<<60+1), dsync.ErrStaleToken)
		}
		hasRows(t, 5)
	})
	t.Run("failed work is undone, and the fence stays raised", func(t *testing.T) {
		errSoldOut := errors.New("sold out")
		is(t, f.Do(ctx, "failed", 5, work(t, func() error { return errSoldOut })), errSoldOut)
		hasRows(t, 0)
		is(t, other.Check(ctx, "failed", 4), dsync.ErrStaleToken)
	})
	t.Run("a reader that a writer overtakes is refused", func(t *testing.T) {
		is(t, f.DoRead(ctx, "read", 9, work(t, succeed)), nil) // and raises nothing
		is(t, f.DoRead(ctx, "read", 6, work(t, func() error { return other.Raise(ctx, "read", 7) })), dsync.ErrStaleToken)
		hasRows(t, 1)
	})
	t.Run("a raise in the caller's transaction keeps others out until it ends", func(t *testing.T) {
		tx := begin(t)
		storetest.Check(t, f.WithTx(tx).Raise(ctx, "outer", 8))
		late := make(chan error, 1)
		go func() { late <- other.Raise(ctx, "outer", 7) }()
		storetest.Eventually(t, "the earlier token to wait", func() bool {
			return storetest.Count(t, db, "SELECT COUNT(*) FROM pg_locks WHERE NOT granted") == 1
		})
		storetest.Check(t, tx.Commit(ctx))
		is(t, storetest.Receive(t, "its answer", late), dsync.ErrStaleToken)
	})
	t.Run("cancelled work leaves nothing in the caller's transaction", func(t *testing.T) {
		tx := begin(t)
		for _, result := range []error{nil, context.Canceled} {
			brief, cancel := context.WithCancel(ctx)
			is(t, f.WithTx(tx).Do(brief, "cancelled", 1, work(t, func() error { cancel(); return result })), context.Canceled)
			cancel()
		}
		storetest.Check(t, tx.Commit(ctx))
		hasRows(t, 0)
	})
	t.Run("the example", func(t *testing.T) {
		storetest.Example(t, server.URL, Example, "512 written: true stale: false\n256 written: false stale: true\n")
	})
}
