package memory_test

import (
	"context"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

// Two clients of one Backend behave like two processes that share a store.
func ExampleBackend() {
	store := memory.New()
	for _, replica := range []string{"web-1", "web-2"} {
		client, err := dsync.NewClient(store)
		if err != nil {
			panic(err)
		}
		defer client.Close()

		err = dsync.NewOnce(client, "migrations/7").Do(context.Background(), func(context.Context, *dsync.Lease) error {
			fmt.Println(replica, "migrates")
			return nil
		})
		if err != nil {
			panic(err)
		}
		fmt.Println(replica, "starts")
	}
	// Output:
	// web-1 migrates
	// web-1 starts
	// web-2 starts
}
