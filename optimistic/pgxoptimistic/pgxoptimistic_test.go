package pgxoptimistic_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
	"github.com/dsync-go/dsync/optimistic/pgxoptimistic"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Package optimistic has the tests of what the two packages share.
func TestUpdate(t *testing.T) {
	ctx, server := t.Context(), testpostgres.Start(t)
	server.Exec("CREATE TABLE items (id INTEGER, stock INTEGER, tags TEXT[], version BIGINT)",
		"INSERT INTO items VALUES (1, 0, NULL, 0), (2, 0, NULL, 0), (2, 0, NULL, 0), (42, 1, NULL, 0)")
	db := server.DB(t)
	connect := func(t *testing.T, options string) *pgx.Conn {
		conn, err := pgx.Connect(ctx, server.URL+options)
		storetest.Check(t, err)
		t.Cleanup(func() { conn.Close(ctx) })
		return conn
	}
	update := func(on pgxoptimistic.DB, id int, columns pgxoptimistic.Columns, change func() error) error {
		return pgxoptimistic.Table[int]{DB: on, Name: "public.items", Key: "id", Version: "version"}.Update(ctx, id, columns, change)
	}
	// overtaken adds 1 to a stock of 0, while another writer adds 10.
	overtaken := func(on pgxoptimistic.DB) error {
		server.Exec("UPDATE items SET stock = 0, tags = NULL WHERE id = 1")
		var stock int
		var tags []string
		return update(on, 1, pgxoptimistic.Columns{"stock": &stock, "tags": &tags}, func() error {
			if stock == 0 {
				server.Exec("UPDATE items SET stock = 10, version = version + 1 WHERE id = 1")
			}
			stock, tags = stock+1, append(tags, "it's")
			return nil
		})
	}
	hasStock := func(t *testing.T, want int) {
		t.Helper()
		if got := storetest.Count(t, db, "SELECT stock + 100 * COALESCE(cardinality(tags), 0) FROM items WHERE id = 1"); got != want {
			t.Errorf("the stock plus 100 for each tag is %d, want %d", got, want)
		}
	}

	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run("a conflict is retried with "+mode, func(t *testing.T) {
			storetest.Check(t, overtaken(connect(t, "?default_query_exec_mode="+mode)))
			hasStock(t, 111)
		})
	}
	t.Run("an update is part of the caller's transaction", func(t *testing.T) {
		tx, err := connect(t, "").Begin(ctx)
		storetest.Check(t, err)
		storetest.Check(t, overtaken(tx))
		hasStock(t, 10)
		storetest.Check(t, tx.Commit(ctx))
		hasStock(t, 111)
	})
	t.Run("a conflict under a snapshot is reported", func(t *testing.T) {
		err := pgx.BeginTxFunc(ctx, connect(t, ""), pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error { return overtaken(tx) })
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "40001" {
			t.Errorf("got %v, want a serialization failure", err)
		}
	})
	t.Run("bad rows and arguments are refused", func(t *testing.T) {
		conn, stock := connect(t, ""), pgxoptimistic.Columns{"stock": new(int)}
		change := func() error { t.Error("change was called"); return nil }
		if err := update(conn, 3, stock, change); !errors.Is(err, pgx.ErrNoRows) {
			t.Errorf("a missing row: %v", err)
		}
		if update(conn, 2, stock, change) == nil {
			t.Error("a key that is not unique was accepted")
		}
		for _, on := range []pgxoptimistic.DB{nil, (*pgxpool.Pool)(nil)} {
			if err := update(on, 1, stock, change); !errors.Is(err, dsync.ErrInvalid) {
				t.Errorf("no database: %v", err)
			}
		}
	})
	t.Run("the example", func(t *testing.T) {
		storetest.Example(t, server.URL, Example, "<nil>\ndsync: updating items: sold out\n")
	})
}
