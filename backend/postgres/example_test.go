package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/postgres"
)

func ExampleNewFromPool() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()

	client, err := dsync.NewClient(postgres.NewFromPool(pool))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close() // leaves the pool open

	err = dsync.NewMutex(client, "vacuum").Do(ctx, func(ctx context.Context, _ *dsync.Lease) error {
		tag, err := pool.Exec(ctx, "VACUUM")
		fmt.Println(tag)
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
}

// This keeps the locks in the database of the service's own sql.DB.
func ExampleBackend() {
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer db.Close()

	client, err := dsync.NewClient(postgres.New(db))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "migrate").Do(context.Background(), func(_ context.Context, lease *dsync.Lease) error {
		fmt.Println("migrating with the token", lease.Token())
		return nil
	})
	if err != nil {
		panic(err)
	}
}
