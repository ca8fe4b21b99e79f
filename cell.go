package dsync

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// maxSpan bounds periods and retentions, so that sums of them cannot overflow.
const maxSpan = 10 * 365 * 24 * time.Hour

// A cell is state that outlives sessions. Every primitive that has one keeps a
// single moment in it, under the name <kind>:<key>, as "1 <Unix ns>" in format 1.
type cell string

// A reading is a cell's moment, or 0 if it is empty, and the time of reading.
type reading struct {
	at, now int64 // by the store's clock if it has one, and otherwise the client's
}

func encodeMoment(at int64) string {
	if at == 0 {
		return ""
	}
	return "1 " + strconv.FormatInt(at, 10)
}

func (name cell) load(ctx context.Context, s *session) (reading, error) {
	stored, err := s.Load(ctx, string(name))
	if err != nil {
		return reading{}, err
	}
	if stored.Now.IsZero() {
		stored.Now = time.Now()
	}
	at, _ := strconv.ParseInt(strings.TrimPrefix(stored.Value, "1 "), 10, 64)
	if at < 0 || encodeMoment(at) != stored.Value {
		return reading{}, backend.Permanent(fmt.Errorf("cell %q holds %.40q, which is not in format 1: delete it, or upgrade", name, stored.Value))
	}
	return reading{at: at, now: stored.Now.UnixNano()}, nil
}

// swap reports whether the cell held from, and so now holds to.
func (name cell) swap(ctx context.Context, s *session, from, to int64, keep time.Duration) (bool, error) {
	err := s.Swap(ctx, string(name), encodeMoment(from), encodeMoment(to), keep)
	if errors.Is(err, backend.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// read loads a cell, and rides out outages as an acquire does. The time taken
// comes off t.maxWait.
func (t *target) read(ctx context.Context, name cell) (reading, error) {
	for {
		limit := answerTimeout
		if t.impatient && t.maxWait > 0 {
			limit = min(limit, max(t.maxWait, slowRenewal)) // a healthy store must have time to answer
		}
		began := time.Now()
		r, err := ask(ctx, t.client, keyName(t.key), limit, name.load)
		switch patient := t.spend(began); {
		case !errors.Is(err, ErrUnavailable):
			return r, err
		case ctx.Err() != nil:
			return r, joinErrors(err, ctx.Err())
		case !patient:
			return r, fmt.Errorf("%w: %w", err, ErrBusy)
		}
	}
}
