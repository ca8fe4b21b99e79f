package sqlfence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/sqlfence"
)

// The program imports its own driver, and its database has the table stock (id, count).
func ExampleFence() {
	ctx := context.Background()
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer db.Close()
	fences, err := sqlfence.New(ctx, db, sqlfence.Postgres)
	if err != nil {
		panic(err)
	}

	// Each token comes from Lease.Token. The holder of 256 was paused, and writes late.
	for _, token := range []dsync.Token{512, 256} {
		err := fences.Do(ctx, "stock/42", token, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "UPDATE stock SET count = count - 1 WHERE id = 42")
			return err
		})
		fmt.Println(token, "written:", err == nil, "stale:", errors.Is(err, dsync.ErrStaleToken))
	}
}

// Put this statement in a migration if the application may not create tables.
func ExampleDialect_Schema() {
	fmt.Println(sqlfence.Postgres.Schema())
	// Output:
	// -- Fences, format 1: the greatest token that each resource has seen. A token
	// -- never falls. To run, a user needs SELECT, INSERT and UPDATE on the table.
	// CREATE TABLE IF NOT EXISTS dsync_fences (
	//     resource BYTEA PRIMARY KEY,
	//     token    BIGINT NOT NULL
	// );
}
