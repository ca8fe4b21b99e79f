package cron

import (
	"time"

	syntax "github.com/netresearch/go-cron"
)

// A Schedule gives the due times of a spec. It must be made by [Parse]. It never changes,
// and is safe for concurrent use.
type Schedule struct {
	spec  string
	loc   *time.Location
	every time.Duration // 0 unless the spec is @every

	// calendar is nil for @every. It works on clock readings, which are local dates and
	// times written as if they were UTC, so it never sees a clock change.
	calendar *syntax.SpecSchedule
}

const (
	allHours = 1<<24 - 1

	// lookBack exceeds the most that any zone has set its clocks back, which is one day.
	lookBack = 48 * time.Hour
)

// String returns the spec as it was given, with single spaces between its fields.
func (s *Schedule) String() string { return s.spec }

// Location returns the zone of the schedule's times of day. It is never nil.
func (s *Schedule) Location() *time.Location { return s.loc }

// Next returns the first due time that is later than t, in t's location. The instant does
// not depend on that location. For @every, it is t plus the interval.
func (s *Schedule) Next(t time.Time) time.Time {
	if s.calendar == nil {
		return t.Add(s.every)
	}
	everyHour := s.calendar.Hour&allHours == allHours

	// Walk through the spans between clock changes. A reading is due when the clocks first
	// reach or pass it, and passed is the highest reading so far. The walk starts before t
	// because the clocks may have shown a higher reading than t's, and then gone back.
	start := t.Add(-lookBack).UTC()
	passed := start.Add(-lookBack)
	for {
		offset, end := s.span(start)
		if everyHour {
			// Only this span's readings count: repeated ones run again, and skipped ones do not run.
			passed = start.Add(offset - time.Nanosecond)
		}
		if end.IsZero() || end.After(t) {
			if !start.After(t) {
				passed = later(passed, t.UTC().Add(offset))
			}
			reading := s.calendar.Next(passed)
			if reading.IsZero() {
				return time.Time{} // t is at the limit of what a Time can hold
			}
			if due := later(reading.Add(-offset), start); end.IsZero() || due.Before(end) {
				return due.In(t.Location())
			}
		}
		passed = later(passed, end.Add(offset-time.Nanosecond))
		start = end
	}
}

// span returns the zone's offset at t, and a later time until which that offset holds. The
// time is zero if the offset never changes.
func (s *Schedule) span(t time.Time) (offset time.Duration, end time.Time) {
	local := t.In(s.loc)
	_, seconds := local.Zone()
	_, end = local.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// ZoneBounds can return an end in the past on the last day of a leap year.
		end = t.Add(time.Hour)
	}
	return time.Duration(seconds) * time.Second, end.UTC()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
