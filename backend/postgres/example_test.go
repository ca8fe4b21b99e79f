package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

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
