package pgxoptimistic_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dsync-go/dsync/optimistic/pgxoptimistic"
)

// The database has the table items (id, stock, version), with one of item 42 in stock.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	items := pgxoptimistic.Table[int]{DB: pool, Name: "items", Key: "id", Version: "version"}
	for range 2 {
		var stock int
		fmt.Println(items.Update(ctx, 42, pgxoptimistic.Columns{"stock": &stock}, func() error {
			if stock == 0 {
				return errors.New("sold out")
			}
			stock--
			return nil
		}))
	}
}
