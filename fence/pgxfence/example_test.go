package pgxfence_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/pgxfence"
)

// The database has the table stock (id, count).
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	fences, err := pgxfence.New(ctx, pool)
	if err != nil {
		log.Panic(err)
	}

	// Each token comes from Lease.Token. The holder of 256 was paused, and writes late.
	for _, token := range []dsync.Token{512, 256} {
		err := fences.Do(ctx, "stock/42", token, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "UPDATE stock SET count = count - 1 WHERE id = 42")
			return err
		})
		fmt.Println(token, "written:", err == nil, "stale:", errors.Is(err, dsync.ErrStaleToken))
	}
}

// This fences a transaction that the caller has begun.
func ExampleFence_WithTx() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	fences, err := pgxfence.New(ctx, pool)
	if err != nil {
		panic(err)
	}

	const token dsync.Token = 512 // from Lease.Token
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if err := fences.WithTx(tx).Raise(ctx, "stock/42", token); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "UPDATE stock SET count = count - 1 WHERE id = 42")
		return err
	})
	fmt.Println("written:", err == nil)
}

// A single connection is a DB too, for a script that needs no pool.
func ExampleDB() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer func() { _ = conn.Close(ctx) }()

	fences, err := pgxfence.New(ctx, conn)
	if err != nil {
		panic(err)
	}
	fmt.Println("512 is stale:", errors.Is(fences.Check(ctx, "stock/42", 512), dsync.ErrStaleToken))
}
