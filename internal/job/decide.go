package job

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// MaxRetries keeps the count of failures short enough for a cell.
const MaxRetries = 1_000_000

// A Policy holds a job's options, which the caller has checked.
type Policy struct {
	CatchUp time.Duration
	Retries int
	Pause   time.Duration
}

// An action is what a replica should do about a job.
type action int

const (
	wait   action = iota // until the decision's time
	try                  // the due time at the decision's time
	skip                 // the due time at the decision's time, because it is too late
	finish               // the schedule has ended
)

type decision struct {
	action action
	at     int64
}

// never stands for a due time too far off for Unix ns.
const never = math.MaxInt64

// decide is the one place that says what runs when.
func (p Policy) decide(s state, now, latest, next int64) decision {
	retry := (s.phase == failed || s.phase == overdue) && s.cursor == s.due && s.failures <= p.Retries
	retryAt := s.ended + int64(p.Pause)
	switch {
	// A try that was cut short has not ended, so whatever replaces it is not late.
	case latest > s.cursor && (s.phase == running || now-max(latest, s.ended) <= int64(p.CatchUp)):
		return decision{try, latest}
	case latest > s.cursor:
		return decision{skip, latest}
	case s.phase == running && now < s.due: // a replica whose clock is ahead has started it
		return decision{wait, s.due}
	case s.phase == running, retry && retryAt <= now:
		return decision{try, s.due}
	case retry && (next == 0 || retryAt < next):
		return decision{wait, retryAt}
	case next == 0:
		return decision{action: finish}
	}
	return decision{wait, next}
}

// A timetable is the Next method of the caller's schedule.
type timetable func(time.Time) time.Time

// around follows the schedule from cursor. It returns the last due time up to now, or else
// cursor, and the one after that, or else 0.
func (t timetable) around(ctx context.Context, key string, cursor, now int64) (latest, next int64, _ error) {
	for latest = cursor; ctx.Err() == nil; latest = next { // after a long outage, that can be many steps
		due := t(moment(latest))
		switch next = due.UnixNano(); {
		case due.IsZero():
			return latest, 0, nil
		case !due.After(moment(latest)):
			return 0, 0, fmt.Errorf("%w: key %.40q: the schedule's next time after %v is %v, which is not later", engine.ErrInvalid, key, moment(latest), due)
		case due.After(moment(never)):
			return latest, never, nil
		case next > now:
			return latest, next, nil
		}
	}
	return 0, 0, engine.WaitError(key, ctx.Err(), nil)
}
