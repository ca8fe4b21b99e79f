package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

// A holder that is cut off is told at least a tenth of the TTL before anyone else
// can be granted. SIGKILL must come within that lead.
const (
	longestGrace = 10 // the TTL is at least this many times the grace
	defaultGrace = 20
)

// A grace is the flag for the time between SIGTERM and SIGKILL after a loss.
type grace struct {
	duration
	given bool
}

func (g *grace) Set(text string) error {
	g.given = true
	return g.duration.Set(text)
}

func (g *grace) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(g, "grace", "time from SIGTERM to SIGKILL if the lock is lost, at most TTL/10 (default TTL/20)")
}

// after returns the grace for a loss on a store that has granted that TTL.
//
// After other losses the library adds a margin to the lead, for late timers. After
// --max-hold it adds none, so half of the lead is kept for SIGKILL to take effect.
func (g *grace) after(loss error, granted time.Duration) time.Duration {
	switch {
	case !g.given:
		return granted / defaultGrace
	case errors.Is(loss, dsync.ErrMaxHold):
		return min(time.Duration(g.duration), granted/defaultGrace)
	}
	return time.Duration(g.duration)
}

// check refuses a grace that would let the command outlive its lock.
func (g *grace) check(asked, granted time.Duration) error {
	wanted := time.Duration(g.duration)
	var fault string
	switch {
	case wanted < 0:
		fault = "must not be negative"
	case wanted <= max(0, granted/longestGrace):
		return nil
	case wanted > day/longestGrace:
		fault = "is more than a tenth of the longest TTL, which is 24h"
	case granted >= asked:
		fault = fmt.Sprintf("needs --ttl %s or more, so that the command is killed before anyone else gets the lock; a TTL of %s allows %s",
			brief(wholeSeconds(wanted*longestGrace)), brief(granted), brief(granted/longestGrace))
	default:
		remedy := `raise the store's limit, which "dsync check" names`
		if share := float64(granted) / float64(asked); share > 0.75 { // the store keeps a margin, and has not capped the TTL
			remedy = "try --ttl " + brief(wholeSeconds(time.Duration(float64(wanted*longestGrace)/share)))
		}
		fault = fmt.Sprintf("needs a TTL of %s, but the store granted %s of the %s asked, which allows %s; %s", brief(wanted*longestGrace),
			brief(granted.Truncate(time.Millisecond)), brief(asked), brief((granted / longestGrace).Truncate(time.Millisecond)), remedy)
	}
	return exit{exitUsage, fmt.Errorf("--grace %s %s", brief(wanted), fault)}
}

// wholeSeconds rounds up.
func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }
