package backend

import (
	"context"
	"time"
)

// Cells are the state of a namespace that outlives sessions: rates, and marks of
// work that is done. A cell's name is 1 to 576 arbitrary bytes, and has nothing to
// do with a key of that name. Its value is at most 128 arbitrary bytes.
//
// A store that cannot keep cells returns [errors.ErrUnsupported].
type Cells interface {
	// Load reads a cell. It sees every Swap that returned before it was called.
	Load(ctx context.Context, name string) (Cell, error)

	// Swap sets a cell that holds from to the different value to, and otherwise
	// returns [ErrConflict]. An empty cell holds "", and leaves no state.
	//
	// The store keeps the value for at least keep, which is at most a century,
	// and should empty the cell within a few times that or a few TTLs. A keep of
	// 0 means for good.
	Swap(ctx context.Context, name, from, to string, keep time.Duration) error
}

// A Cell is the outcome of [Cells.Load].
type Cell struct {
	Value string
	Now   time.Time // by the store's clock, during the call; zero if it has none
}
