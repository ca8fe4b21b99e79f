package backend_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// Two replicas try to record the same migration. Only the first Swap finds the cell empty.
func ExampleCells() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	var cells backend.Cells = session
	for _, replica := range []string{"web-1", "web-2"} {
		err := cells.Swap(ctx, "migrations/7", "", replica, 0)
		fmt.Println(replica, "conflicts:", errors.Is(err, backend.ErrConflict))
	}
	// Output:
	// web-1 conflicts: false
	// web-2 conflicts: true
}

// Load returns the value that the next Swap must expect. A new cell holds "".
func ExampleCell() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	for _, state := range []string{"started", "done"} {
		cell, err := session.Load(ctx, "import/7")
		if err != nil {
			panic(err)
		}
		if err := session.Swap(ctx, "import/7", cell.Value, state, time.Minute); err != nil {
			panic(err)
		}
		fmt.Printf("%q became %q\n", cell.Value, state)
	}
	// Output:
	// "" became "started"
	// "started" became "done"
}
