// Package versioned updates a row by its version column, for packages optimistic
// and pgxoptimistic. It imports no driver.
package versioned

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A DB runs statements.
type DB interface {
	// Read scans each row of the result into dest, and returns how many there were.
	// If there are none, it returns its driver's error for that.
	Read(ctx context.Context, query string, args, dest []any) (found int, _ error)

	// Write returns how many rows the statement has changed.
	Write(ctx context.Context, query string, args []any) (changed int64, _ error)
}

// A Table is a table with a unique key of type K and an integer version.
type Table[K comparable] struct {
	DB                 DB
	Postgres           bool // otherwise MySQL or SQLite
	Name, Key, Version string
}

// Update reads the columns, calls change and writes them back, until the version
// has stayed the same in between.
func (t Table[K]) Update(ctx context.Context, key K, columns map[string]any, change func() error) error {
	p, err := t.plan(columns)
	if err != nil {
		return fmt.Errorf("%w: %w", dsync.ErrInvalid, err)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		done, err := t.attempt(ctx, p, key, change)
		if err != nil {
			return fmt.Errorf("dsync: updating %s: %w", t.Name, err)
		}
		if done {
			return nil
		}
		tasks.Sleep(ctx, rand.N(pause)) // if ctx ends, the next attempt reports it
	}
}

func (t Table[K]) attempt(ctx context.Context, p plan, key K, change func() error) (done bool, _ error) {
	var version int64
	found, err := t.DB.Read(ctx, p.query, []any{key}, append(p.fields, &version))
	if err != nil {
		return false, err
	}
	if found > 1 {
		return false, fmt.Errorf("column %s is not unique", t.Key)
	}
	if err := change(); err != nil {
		return false, err
	}
	// A write that fails is not retried, since it may have taken effect.
	changed, err := t.DB.Write(ctx, p.update, append(p.fields, key, version))
	return changed > 0, err
}
