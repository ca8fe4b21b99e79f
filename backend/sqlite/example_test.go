package sqlite_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/sqlite"
)

// This keeps the locks in the program's own database file.
func ExampleBackend() {
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=journal_mode(WAL)")
	if err != nil {
		panic(err)
	}
	defer db.Close()

	store := sqlite.New(db)
	defer store.Close()
	client, err := dsync.NewClient(store)
	if err != nil {
		panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "backup").Do(context.Background(), func(context.Context, *dsync.Lease) error {
		fmt.Println("no other process on this host is making a backup")
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output: no other process on this host is making a backup
}
