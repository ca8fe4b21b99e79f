package dsync

import (
	"fmt"
	"time"
)

// A Rate allows N tokens in each Per, and a call normally spends one. Up to Burst
// tokens can be spent at once.
//
// Burst defaults to 1, which spaces calls evenly. Rate{N: 600, Per: time.Minute}
// thus admits one call every 100 ms, and a second call at the same moment has to wait.
// If it cannot wait, it is refused. Set Burst to the number of calls that may come
// together. It must refill within ten years.
type Rate struct {
	N     int
	Per   time.Duration
	Burst int // 0 means 1
}

// A RateStatus says how much of a rate is left.
type RateStatus struct {
	Remaining  int           // whole tokens that can be spent now, from 0 to Burst
	ResetAfter time.Duration // until Burst tokens are there again, if nobody spends any
}

// A RateError reports that a rate has been used up. It is returned as a pointer,
// and matches [ErrBusy].
type RateError struct {
	// RetryAfter is how long until there is room, unless others take it first.
	RetryAfter time.Duration

	// Key names the limiter that refused. If several did, it is the one with the
	// longest wait.
	Key string
}

func (e *RateError) Error() string {
	return fmt.Sprintf("dsync: rate exceeded: key %q: retry after %v", e.Key, e.RetryAfter.Round(time.Microsecond))
}

// Unwrap returns [ErrBusy].
func (e *RateError) Unwrap() error { return ErrBusy }
