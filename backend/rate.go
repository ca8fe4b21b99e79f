package backend

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A rate is a token bucket that is kept in two cells. Their names are these
// prefixes followed by the rate's key.
const (
	// RateCell holds "1 <Full>". Every version of dsync reads and writes it, and the first
	// version accepts nothing else there.
	RateCell = "rate:"

	// NoteCell holds "1 <Full> <Interval> <Written> <Paused>". Its Interval and Written
	// count only if its Full is the one in RateCell, because the first version of dsync
	// changes only that cell.
	NoteCell = "ratenote:"
)

const (
	// MaxAhead bounds how far in the future a bucket can be full again.
	MaxAhead = 40 * 365 * 24 * time.Hour

	// PauseMemory is how long a bucket remembers a pause that is over, so that
	// sleeping waiters find out about it.
	PauseMemory = 5 * time.Second

	// KeepFull is how long the cells are kept after their bucket is full.
	KeepFull = 2 * time.Second
)

// A Bucket is the state of one rate. It measures tokens by the time that they take to
// refill: at 10 tokens a second, 3 tokens are 300 ms. Its timestamps are in Unix
// nanoseconds. The zero Bucket is full.
type Bucket struct {
	Full     int64         // when it will be full again
	Interval time.Duration // the time for one token at its last writer's rate; 0 if unknown
	Written  int64         // when it was last changed
	Paused   int64         // when its last pause ends or it was reset; or 0
}

// An Action is what a [Step] does to a bucket.
type Action int

// The values are passed to scripts, and never change.
const (
	Look  Action = iota // changes nothing
	Take                // spends Cost up to Count times, while the bucket stays within Limit of being full
	Give                // returns Cost
	Undo                // returns as much of an unused Take as is safe
	Pause               // leaves the bucket empty until Cost from now
	Reset               // fills the bucket, and ends its pause
)

// A Step is one atomic action on the bucket of a key. No duration in it is
// negative or above [MaxAhead].
type Step struct {
	Key      string
	Action   Action
	Interval time.Duration // the time for one token at the caller's rate; positive
	Span     time.Duration // the time for a whole burst
	Cost     time.Duration // positive for Take
	Count    int           // for Take; positive
	Limit    time.Duration // for Take; what is above Span lets the caller reserve future tokens
	Full     int64         // for Undo: the bucket's Full right after the Take
	Paused   int64         // for Undo: the bucket's Paused then
}

// An Outcome is the result of a [Step]. Its timestamps are in Unix nanoseconds.
type Outcome struct {
	Taken  int   // how many times a Take spent its Cost
	Now    int64 // the store's clock at the step
	Full   int64 // after the step, at the caller's rate; at least Now
	Paused int64
	Err    error // if set, the step's effect is unknown, and the other fields are unused
}

// Apply carries out s at the moment now. It defines what a [Spender] does. If
// after differs from b, the store keeps it for Full - now + [KeepFull].
func (b Bucket) Apply(s Step, now int64) (after Bucket, o Outcome) {
	cost, span, full, paused := int64(s.Cost), int64(s.Span), b.Full, b.Paused

	// What was spent at another rate carries over as a count of tokens.
	if since := max(b.Written, paused); b.Interval != 0 && b.Interval != s.Interval && full > since {
		full = since + int64(min(float64(full-since)/float64(b.Interval)*float64(s.Interval), float64(MaxAhead)))
	}
	least := now
	if paused > now {
		least = paused + span
	} else if paused < now-int64(PauseMemory) {
		paused = 0
	}
	full = max(full, least)
	before := full

	switch s.Action {
	case Take:
		o.Taken = int(min(int64(s.Count), max(0, int64(s.Limit)-(full-now))/cost))
		full += int64(o.Taken) * cost
	case Give:
		full = max(least, full-cost)
	case Undo:
		if paused != 0 && paused != s.Paused { // a pause or a reset since the Take has absorbed some
			cost = min(cost, s.Full-paused-span)
		}
		if full-now > span { // others may have reserved tokens behind these
			cost -= max(0, full-s.Full)
		}
		full = max(least, full-max(0, min(cost, s.Full-now))) // after s.Full they have refilled anyway
	case Pause:
		paused = max(paused, now+cost)
		full = max(full, paused+span)
	case Reset:
		full, paused = now, now
	}

	o.Now, o.Full, o.Paused = now, full, paused
	if full == before && s.Action != Pause && s.Action != Reset {
		return b, o
	}
	return Bucket{Full: full, Interval: s.Interval, Written: now, Paused: paused}, o
}

// Cells returns the values of the bucket's [RateCell] and [NoteCell].
func (b Bucket) Cells() (rate, note string) {
	rate = "1 " + strconv.FormatInt(b.Full, 10)
	return rate, fmt.Sprintf("%s %d %d %d", rate, int64(b.Interval), b.Written, b.Paused)
}

// ParseBucket reads the values of a key's [RateCell] and [NoteCell]. It ignores
// a note that it cannot read. It also ignores a pause that ends after Full, since
// the rate's cell has then been reset or deleted.
func ParseBucket(key, rate, note string) (b Bucket, _ error) {
	if rate == "" {
		return b, nil
	}
	b.Full, _ = strconv.ParseInt(strings.TrimPrefix(rate, "1 "), 10, 64)
	if b.Full <= 0 || rate != "1 "+strconv.FormatInt(b.Full, 10) {
		return Bucket{}, Permanent(fmt.Errorf("cell %q holds %.40q, which is not in format 1: delete it, or upgrade", RateCell+key, rate))
	}
	n := ParseNote(note)
	if n.Full == b.Full {
		b.Interval, b.Written = n.Interval, n.Written
	}
	if n.Paused <= b.Full {
		b.Paused = n.Paused
	}
	return b, nil
}

// ParseNote returns the bucket that the value of a [NoteCell] describes, or the
// zero Bucket if it cannot be read.
func ParseNote(note string) Bucket {
	fields := strings.Split(note, " ")
	if len(fields) != 5 || fields[0] != "1" {
		return Bucket{}
	}
	var n [4]int64
	for i, field := range fields[1:] {
		parsed, err := strconv.ParseUint(field, 10, 63)
		if n[i] = int64(parsed); err != nil {
			return Bucket{}
		}
	}
	return Bucket{Full: n[0], Interval: time.Duration(n[1]), Written: n[2], Paused: n[3]}
}
