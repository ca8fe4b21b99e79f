package backend

import (
	"context"
	"time"
)

// Cells are small named values that outlive sessions. dsync uses them for rate
// limits, and to record that a job has run. A cell's name is 1 to 576 arbitrary
// bytes, and its value is at most 128. A cell and a key with the same name are
// unrelated.
//
// A store that cannot keep cells returns [errors.ErrUnsupported].
type Cells interface {
	// Load reads a cell. It sees every Swap that returned before it was called.
	Load(ctx context.Context, name string) (Cell, error)

	// Swap sets a cell to the value to, if it holds the value from. The two always differ.
	// It returns [ErrConflict] if the cell holds anything else. An empty cell holds "",
	// and takes no space in the store.
	//
	// The store keeps the value for at least keep, which is at most 100 years.
	// It should then empty the cell within a few times keep, or a few TTLs. If
	// keep is 0, it keeps the value forever.
	Swap(ctx context.Context, name, from, to string, keep time.Duration) error
}

// A Cell is the outcome of [Cells.Load].
type Cell struct {
	Value string
	Now   time.Time // the store's clock at some point during the call; zero if it has none
}
