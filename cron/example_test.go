package cron_test

import (
	"fmt"
	"log"
	"time"

	"github.com/dsync-go/dsync/cron"
)

// New York's clocks skip from 02:00 to 03:00 on 14 March 2027.
func ExampleSchedule_Next() {
	s, err := cron.Parse("CRON_TZ=America/New_York 30 2 * * *", nil)
	if err != nil {
		log.Fatal(err)
	}
	due := time.Date(2027, time.March, 13, 0, 0, 0, 0, s.Location())
	for range 3 {
		due = s.Next(due)
		fmt.Println(due.Format("Jan 2 15:04 MST"))
	}
	// Output:
	// Mar 13 02:30 EST
	// Mar 14 03:00 EDT
	// Mar 15 02:30 EDT
}
