package rate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// A bucket is kept in two cells, which cannot be read or swapped together. The swap
// of the rate's cell decides a round, and the note follows. Until it has, the note
// lags: it describes another Full.
//
// Other clients go on meanwhile, so these rules keep a pause right:
//
//   - The note alone says when a pause ends, even if it lags.
//   - Only Pause and Reset change that. Other rounds copy it from the note that they
//     replace.
//   - Pause and Reset return only when both cells are swapped.
//   - A round that ends a pause swaps the note first. Otherwise a client would find
//     the pause beside a full bucket, and empty that again.

const (
	// longestLag is how long a round waits for a note that lags.
	longestLag = time.Second

	// otherRateMemory is how long a client expects another rate on a key after it
	// has seen one.
	otherRateMemory = 5 * time.Second
)

// A reading is the values of a rate's two cells. The view has the clock.
type reading struct {
	view
	rate, note string
	noted      backend.Bucket // what the note says
	state      backend.Bucket // what both say
	ownClock   bool           // the store has no clock
	current    bool           // the note does not lag, and nothing says that the cells have changed
}

func (r reading) lags() bool { return r.noted.Full != r.state.Full }

// dateWithoutRead returns the moment for ops whose swap is sent now with no read
// before it, and reports whether it is known well enough.
//
// A store's clock was last read before these calls began, so their moment is an
// estimate. It lies between the sending and the arrival of the swap, unless the
// link is very lopsided. Only tries, for which the round trip matters most, use it.
func (c *cells) dateWithoutRead(ops []*op) (_ int64, ok bool) {
	r, now := c.seen, time.Now()
	if r.ownClock {
		return r.clock(now), true
	}
	read := r.received.Sub(r.sent)
	ok = read <= min(staleness, 2*c.swapTrip) && !slices.ContainsFunc(ops, func(o *op) bool { return o.step.Action != backend.Take || o.arrival != 0 })
	return r.clock(now) + int64(read*3/4), ok
}

// viewOf returns what a Look at r shows.
func (c *cells) viewOf(r reading) view {
	_, outcome := r.state.Apply(backend.Step{Key: c.key, Interval: c.interval, Span: c.span}, r.now)
	return r.of(outcome)
}

// load reads both cells at once.
func (c *cells) load(s *engine.Session, failures int) (r reading, err error) {
	r.sent, r.asked = time.Now(), c.rates.nextEvent()
	var rate, note backend.Cell
	err = c.rates.request(s, failures, func(ctx context.Context) error {
		return both(
			func() (err error) { rate, err = s.Load(ctx, backend.RateCell+c.key); return err },
			func() (err error) { note, err = s.Load(ctx, backend.NoteCell+c.key); return err })
	})
	if err != nil {
		return r, err
	}
	r.received, r.answered = time.Now(), c.rates.nextEvent()
	r.rate, r.note, r.noted = rate.Value, note.Value, backend.ParseNote(note.Value)
	r.state, err = backend.ParseBucket(c.key, r.rate, r.note)
	r.state.Paused = r.noted.Paused
	if r.noted.Interval != 0 && r.noted.Interval != c.interval {
		c.otherRate = r.received
	}

	if r.ownClock = rate.Now.IsZero(); !r.ownClock {
		// A reset is in the past, even if it came after the clock was read.
		r.now = max(rate.Now.UnixNano(), min(r.noted.Paused, r.noted.Written))
	} else {
		// The clients use the fastest of their clocks. A slower one would otherwise find
		// every token spent before it was due.
		r.now = max(r.received.UnixNano(), r.noted.Written)
		if !c.view.received.IsZero() {
			r.now = max(r.now, c.view.clock(r.received))
		}
	}
	r.current = !r.lags()
	return r, err
}

// loadSettled is load for a round. It reads again if a note that lags could
// mislead the round.
func (c *cells) loadSettled(s *engine.Session, failures int) (reading, error) {
	for began, first := time.Now(), true; ; first = false {
		r, err := c.load(s, failures)
		if err != nil {
			return r, err
		}
		if !c.stuck {
			c.progress = time.Now()
		}
		switch {
		case !r.lags():
		case first && r.noted.Paused > r.now:
			continue // a Reset may have come between the two reads
		case r.rate == "": // the note has outlived the rate, and there is nothing to count
		case time.Since(c.otherRate) < otherRateMemory && time.Since(began) < longestLag:
			// Only the note can say at which rate Full is counted.
			if c.rates.sleepUnlessClosing(staleness / 4) {
				continue
			}
		}
		return r, nil
	}
}

// unexplained reports whether full is a debt of which the last note seen cannot say that
// it was counted at this client's rate. A round leaves the rate of such a debt unknown,
// so that nobody converts it. Each wrong guess would multiply it by the ratio of two rates.
func (c *cells) unexplained(full, now int64) bool {
	r, since := c.seen, max(now, c.seen.state.Paused)
	debt := time.Duration(full - since)
	switch {
	case r.state.Interval != 0:
		return false
	case r.noted.Full != 0 && r.noted.Interval == 0: // whether it is long depends on the rate
		return debt > longestLag
	case debt <= c.span+longestLag:
		return false
	}
	return r.noted.Interval != c.interval || !c.otherRate.IsZero() && debt > 2*time.Duration(r.noted.Full-since)
}

// marks reports whether the plan starts or extends a pause, or records a reset.
func (p plan) marks() bool { return p.after.Paused > p.before.Paused }

// endsPause reports whether the plan cuts a pause short.
func (p plan) endsPause() bool { return p.before.Paused > max(p.now, p.after.Paused) }

// keep returns how long to keep a cell that describes b.
func (p plan) keep(b backend.Bucket) time.Duration {
	return time.Duration(max(b.Full, b.Paused, p.after.Full)-p.now) + backend.KeepFull
}

// swap puts p into the rate's cell. It reports whether the note is left to write.
func (c *cells) swap(s *engine.Session, p plan, failures int) (noteLeft bool, _ error) {
	from, lone := c.seen, !c.shared && !c.seen.lags()
	rate, note := p.after.Cells()
	noteLeft = true
	err := c.requestSwap(s, failures, func(ctx context.Context) error {
		swapRate := func() error { return s.Swap(ctx, backend.RateCell+c.key, from.rate, rate, p.keep(p.after)) }
		swapNote := func() error {
			err := s.Swap(ctx, backend.NoteCell+c.key, from.note, note, p.keep(p.after))
			noteLeft = err != nil
			return err
		}
		switch {
		case p.endsPause():
			if err := swapNote(); err != nil {
				return err
			}
		case lone: // nobody is likely to win the race, so save a round trip
			return both(swapRate, func() error { _ = swapNote(); return nil })
		}
		return swapRate()
	})
	c.seen.current = false
	if err == nil {
		c.seen.rate, c.seen.state = rate, p.after
		if !noteLeft {
			c.sawOwnNote(p)
		}
	}
	return noteLeft, err
}

// sawOwnNote records that both cells hold p.
func (c *cells) sawOwnNote(p plan) {
	_, c.seen.note = p.after.Cells()
	c.seen.noted, c.seen.current = p.after, true
}

// writeNote makes the note describe p, which this client has just swapped in. If
// another client has swapped since, it only makes sure of p's pause or reset.
func (c *cells) writeNote(s *engine.Session, p plan) error {
	for from, next := c.seen.note, p.after; ; {
		_, note := next.Cells()
		err := c.requestSwap(s, 0, func(ctx context.Context) error {
			return s.Swap(ctx, backend.NoteCell+c.key, from, note, p.keep(next))
		})
		if err == nil && next == p.after {
			c.sawOwnNote(p)
		}
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}

		r, err := c.load(s, 0)
		if err != nil {
			return err
		}
		c.progress = time.Now()
		c.see(c.viewOf(r), false) // it may show a pause that p did not know of
		from, next = r.note, r.noted
		if r.state.Full == p.after.Full {
			next.Full, next.Interval = p.after.Full, p.after.Interval
		}
		if p.marks() {
			next.Paused = max(next.Paused, p.after.Paused)
		}
		if next == r.noted {
			return nil
		}
		next.Written = max(next.Written, p.after.Written)
	}
}

// requestSwap is request for a swap. A lost race is an answer, too.
func (c *cells) requestSwap(s *engine.Session, failures int, do func(context.Context) error) error {
	err := c.rates.request(s, failures, do)
	if c.stuck = err != nil && !errors.Is(err, backend.ErrConflict); !c.stuck {
		c.progress = time.Now()
	}
	return err
}

// both runs f and g at once, and returns the first of their errors.
func both(f, g func() error) error {
	var second error
	var running sync.WaitGroup
	running.Go(func() { second = g() })
	first := f()
	if running.Wait(); first != nil {
		return first
	}
	return second
}
