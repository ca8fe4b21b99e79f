package dsync_test

import (
	"fmt"
	"time"

	"github.com/dsync-go/dsync"
)

// monthEnd is due at midnight UTC on the last day of each month.
type monthEnd struct{}

func (monthEnd) Next(t time.Time) time.Time {
	tomorrow := t.AddDate(0, 0, 1)
	// Day 0 of a month is the last day of the month before it.
	return time.Date(tomorrow.Year(), tomorrow.Month()+1, 0, 0, 0, 0, 0, time.UTC)
}

// Any type with a Next method can be given to NewJob.
func ExampleSchedule() {
	var payroll dsync.Schedule = monthEnd{}
	due := time.Date(2028, time.January, 15, 0, 0, 0, 0, time.UTC)
	for range 3 {
		due = payroll.Next(due)
		fmt.Println(due.Format(time.DateOnly))
	}
	// Output:
	// 2028-01-31
	// 2028-02-29
	// 2028-03-31
}
