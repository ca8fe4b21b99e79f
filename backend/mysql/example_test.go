package mysql_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/mysql"
)

// This keeps the locks in the service's own database.
func ExampleBackend() {
	db, err := sql.Open("mysql", "shop@tcp(localhost:3306)/shop?rejectReadOnly=true&interpolateParams=true")
	if err != nil {
		panic(err)
	}
	defer db.Close()

	store := mysql.New(db)
	defer store.Close()
	client, err := dsync.NewClient(store)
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
