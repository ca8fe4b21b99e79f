package job

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// A phase says how a job's latest try stands.
type phase rune

const (
	fresh     phase = 'n' // There has been no try.
	running   phase = 'r' // It is under way, or its runner has crashed or was interrupted.
	succeeded phase = 's'
	failed    phase = 'f' // Its function returned an error.
	overdue   phase = 'h' // It was held for too long.
)

// A state is the value of the cell job:<key>, which alone decides what runs. Only the
// holder of the key starts a try or skips a due time. Only a try's own runner ends it.
// Moments are in Unix ns.
type state struct {
	phase  phase
	cursor int64 // the latest due time that was started or skipped, or else the starting point

	// These describe the latest try.
	due, started, ended int64
	token               int64 // of its lease, so that no state comes twice
	failures            int   // of its due time so far
}

// stateFormat is format 1.
const stateFormat = "1 %c %d %d %d %d %d %d"

func stateCell(key string) engine.Cell { return engine.Cell("job:" + key) }

// encode returns "" for the zero state, which stands for an empty cell.
func (s state) encode() string {
	if s == (state{}) {
		return ""
	}
	return fmt.Sprintf(stateFormat, s.phase, s.cursor, s.due, s.started, s.ended, s.token, s.failures)
}

// A reading is a state, and the time at which it was read.
type reading struct {
	state
	now      int64     // by the store's clock, if it has one
	received time.Time // by this process's
}

// clock returns the present by the clock of the reading. It errs on the early side.
func (r reading) clock() int64 { return r.now + int64(time.Since(r.received)) }

// loadState returns the request that reads a job's state.
func loadState(key string) func(context.Context, *engine.Session) (reading, error) {
	return func(ctx context.Context, s *engine.Session) (r reading, _ error) {
		cell, err := s.Load(ctx, string(stateCell(key)))
		if r.received = time.Now(); cell.Now.IsZero() {
			cell.Now = r.received
		}
		if r.now = cell.Now.UnixNano(); err != nil || cell.Value == "" {
			return r, err
		}
		_, _ = fmt.Sscanf(cell.Value, stateFormat, &r.phase, &r.cursor, &r.due, &r.started, &r.ended, &r.token, &r.failures) // checked below
		switch r.phase {
		case fresh, running, succeeded, failed, overdue:
			if r.encode() == cell.Value {
				return r, nil
			}
		}
		return r, stateCell(key).Foreign(cell.Value)
	}
}

// swapState returns the request that changes a job's state, and reports whether it was from.
func swapState(key string, from, to state) func(context.Context, *engine.Session) (bool, error) {
	return stateCell(key).Replace(from.encode(), to.encode(), 0)
}

// moment returns the zero Time for 0.
func moment(ns int64) time.Time {
	if ns == 0 {
		return time.Time{}
	}
	return time.Unix(0, ns).UTC()
}
