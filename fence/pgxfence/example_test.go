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
