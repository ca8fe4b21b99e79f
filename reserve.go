package dsync

import (
	"context"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"slices"
	"time"
)

// A rate is kept as the generic cell rate algorithm does: its cell holds the
// moment at which the bucket will be full again. Each slot moves that on by one
// interval, and may be used once it is at most Burst intervals ahead.

const (
	// quantum is the span of slots that a client reserves in one round, and how
	// long before they run out it makes the next. Clients thus take turns, and a
	// high rate needs few requests.
	quantum = 50 * time.Millisecond

	// cellSlack keeps a cell past the moment at which its bucket is full.
	cellSlack = time.Second

	// A client that has lost this many races in a row takes the key's turn.
	maxConflicts = 4
)

var turnTable = crc64.MakeTable(crc64.ISO)

func (b *bucket) cell() cell { return cell("rate:" + b.key) }

// contend makes rounds until one has no conflict, and returns the last slot that
// it reserved. Unless reserve is set, it only refuses.
//
// A distant client would lose every race to a near one. So a loser takes a
// mutex, the turn, and the others pass through that now and then. Nothing but
// fairness rests on it.
func (b *bucket) contend(reserve bool) (last time.Time, _ error) {
	c := b.client
	turnAt := maxConflicts
	if reserve && rand.N(16) == 0 {
		turnAt = 0
	}
	for conflicts := 0; ; conflicts++ {
		if conflicts == turnAt {
			turn := target{client: c, key: fmt.Sprintf("dsync.turn/%x", crc64.Checksum([]byte(b.key), turnTable)), impatient: true, maxWait: answerTimeout / 2}
			if l, err := turn.obtain(c.closing, exclusive); err == nil {
				defer l.Release() //nolint:errcheck // it protects nothing
			} else {
				turnAt += 2 * maxConflicts
			}
		}
		ctx, cancel := context.WithTimeout(c.closing, answerTimeout)
		last, settled, err := b.round(ctx, reserve)
		cancel()
		if settled || err != nil {
			return last, err
		}
	}
}

// round reads the cell and reserves slots for the first tickets.
func (b *bucket) round(ctx context.Context, reserve bool) (last time.Time, settled bool, _ error) {
	c := b.client
	s, err := c.awaitSession(ctx)
	if err != nil {
		return last, false, err
	}
	c.mu.Lock()
	tickets := slices.Clone(b.tickets) // only those who asked before the clock was read
	c.mu.Unlock()
	r, err := b.cell().load(ctx, s)
	if err != nil {
		return last, false, err
	}

	c.mu.Lock()
	chosen := plan(tickets, r, time.Now(), reserve)
	c.mu.Unlock()
	if len(chosen) == 0 {
		return last, true, nil
	}
	tail := chosen[len(chosen)-1]
	if settled, err = b.cell().swap(ctx, s, r.at, tail.mark, time.Duration(tail.mark-r.now)+cellSlack); !settled {
		return last, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tk := range chosen {
		tk.finish(nil)
	}
	return tail.slot, true, nil
}

// plan works out each ticket's slot from a reading that arrived at now. It
// refuses those that will not wait so long, and returns those to reserve for.
func plan(tickets []*ticket, r reading, now time.Time, reserve bool) (chosen []*ticket) {
	ahead := time.Duration(min(max(r.at-r.now, 0), int64(4*maxSpan))) // until the bucket is full
	for _, tk := range tickets {
		if tk.finished {
			continue
		}
		interval := tk.rate.interval()
		wait := max(0, ahead-time.Duration(max(tk.rate.Burst, 1)-1)*interval)
		tk.slot = now.Add(wait)
		switch {
		case wait > 0 && (tk.try || !tk.latest.IsZero() && tk.slot.After(tk.latest)):
			tk.finish(&RateError{RetryAfter: wait})
		case wait > 0 && !tk.deadline.IsZero() && tk.slot.After(tk.deadline):
			tk.finish(errTooLate)
		default:
			ahead = min(ahead+interval, 8*maxSpan)
			tk.mark = r.now + int64(ahead)
			if reserve = (reserve || wait == 0) && (len(chosen) == 0 || tk.slot.Sub(chosen[0].slot) <= quantum); reserve {
				chosen = append(chosen, tk)
			}
		}
	}
	return chosen
}
