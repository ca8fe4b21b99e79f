package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// MaxSpan bounds periods and retentions, so that their sums cannot overflow.
const MaxSpan = 10 * 365 * 24 * time.Hour

// A Cell names state that outlives sessions. In format 1 the name is <kind>:<key>.
// Load and Swap are for a cell that holds one moment, as "1 <Unix ns>".
type Cell string

// A Reading is the outcome of loading a cell. Its moments are in Unix ns, by the
// store's clock if it has one, and otherwise by the client's.
type Reading struct {
	At  int64 // the cell's moment, or 0 if it is empty
	Now int64 // the time of reading

	// Now was read at some point between these two local times.
	Sent, Received time.Time
}

func encodeMoment(at int64) string {
	if at == 0 {
		return ""
	}
	return "1 " + strconv.FormatInt(at, 10)
}

// Load reads the cell.
func (name Cell) Load(ctx context.Context, s *Session) (Reading, error) {
	sent := time.Now()
	stored, err := s.Load(ctx, string(name))
	if err != nil {
		return Reading{}, err
	}
	received := time.Now()
	if stored.Now.IsZero() {
		stored.Now, sent = received, received
	}
	at, _ := strconv.ParseInt(strings.TrimPrefix(stored.Value, "1 "), 10, 64)
	if at < 0 || encodeMoment(at) != stored.Value {
		return Reading{}, name.Foreign(stored.Value)
	}
	return Reading{At: at, Now: stored.Now.UnixNano(), Sent: sent, Received: received}, nil
}

// Swap reports whether the cell held from, and so now holds to.
func (name Cell) Swap(ctx context.Context, s *Session, from, to int64, keep time.Duration) (bool, error) {
	return name.Replace(encodeMoment(from), encodeMoment(to), keep)(ctx, s)
}

// Replace returns the request that is Swap for any values.
func (name Cell) Replace(from, to string, keep time.Duration) func(context.Context, *Session) (bool, error) {
	return func(ctx context.Context, s *Session) (bool, error) {
		err := s.Swap(ctx, string(name), from, to, keep)
		if errors.Is(err, backend.ErrConflict) {
			return false, nil
		}
		return err == nil, err
	}
}

// Foreign returns the error for a value that the cell should not hold.
func (name Cell) Foreign(value string) error {
	return backend.Permanent(fmt.Errorf("cell %q holds %.40q, which is not in format 1: delete it, or upgrade", name, value))
}
