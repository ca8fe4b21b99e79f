package optimistic_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	_ "modernc.org/sqlite"

	"github.com/dsync-go/dsync/optimistic"
)

// openShop returns a database in which item 42 costs 80, and one is in stock.
func openShop() *sql.DB {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	db.SetMaxOpenConns(1) // each connection to :memory: has its own database
	_, err = db.Exec(`CREATE TABLE items (id INTEGER PRIMARY KEY, stock INTEGER, price INTEGER, note TEXT, version INTEGER);
		INSERT INTO items VALUES (42, 1, 80, NULL, 0)`)
	if err != nil {
		panic(err)
	}
	return db
}

// Two customers want the last item.
func ExampleTable() {
	db := openShop()
	defer db.Close()

	items := optimistic.Table[int]{DB: db, Dialect: optimistic.SQLite, Name: "items", Key: "id", Version: "version"}
	for range 2 {
		var stock int
		fmt.Println(items.Update(context.Background(), 42, optimistic.Columns{"stock": &stock}, func() error {
			if stock == 0 {
				return errors.New("sold out")
			}
			stock--
			return nil
		}))
	}
	// Output:
	// <nil>
	// dsync: updating items: sold out
}

// Update reads each column into its variable, and writes the variable back.
func ExampleColumns() {
	db := openShop()
	defer db.Close()

	items := optimistic.Table[int]{DB: db, Dialect: optimistic.SQLite, Name: "items", Key: "id", Version: "version"}
	var price int
	var note sql.NullString // the column may be NULL
	err := items.Update(context.Background(), 42, optimistic.Columns{"price": &price, "note": &note}, func() error {
		note = sql.NullString{String: fmt.Sprint("was ", price), Valid: true}
		price /= 2
		return nil
	})
	fmt.Println(price, note.String, err)
	// Output: 40 was 80 <nil>
}

// A program that supports several databases chooses the dialect by its driver.
func ExampleDialect() {
	dialects := map[string]optimistic.Dialect{"pgx": optimistic.Postgres, "mysql": optimistic.MySQL, "sqlite": optimistic.SQLite}
	db, driver := openShop(), "sqlite"
	defer db.Close()

	items := optimistic.Table[int]{DB: db, Dialect: dialects[driver], Name: "items", Key: "id", Version: "version"}
	var stock int
	err := items.Update(context.Background(), 42, optimistic.Columns{"stock": &stock}, func() error {
		stock += 10
		return nil
	})
	fmt.Println(stock, err)
	// Output: 11 <nil>
}
