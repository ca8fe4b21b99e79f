package pgxoptimistic_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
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

// The table's key can be of any comparable type. This one is a string.
func ExampleTable() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	accounts := pgxoptimistic.Table[string]{DB: pool, Name: "billing.accounts", Key: "email", Version: "version"}
	var credit int
	err = accounts.Update(ctx, "ada@example.com", pgxoptimistic.Columns{"credit": &credit}, func() error {
		credit += 10
		return nil
	})
	fmt.Println("no such account:", errors.Is(err, pgx.ErrNoRows))
}

// A column can have any type that pgx scans, such as a slice for text[].
func ExampleColumns() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	items := pgxoptimistic.Table[int]{DB: pool, Name: "items", Key: "id", Version: "version"}
	var tags []string
	var price int
	err = items.Update(ctx, 42, pgxoptimistic.Columns{"tags": &tags, "price": &price}, func() error {
		tags, price = append(tags, "sale"), price/2
		return nil
	})
	fmt.Println(tags, price, err)
}

// A transaction is a DB too. The update and the order then commit together.
func ExampleDB() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		items := pgxoptimistic.Table[int]{DB: tx, Name: "items", Key: "id", Version: "version"}
		var stock int
		err := items.Update(ctx, 42, pgxoptimistic.Columns{"stock": &stock}, func() error {
			stock--
			return nil
		})
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, "INSERT INTO orders (item) VALUES (42)")
		return err
	})
	fmt.Println("ordered:", err == nil)
}
