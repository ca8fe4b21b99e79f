//go:build unix

package torture

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/torture/worker"
)

// A verdict is what the checks make of a history.
type verdict struct {
	violations []string
	witness    []Hold // the first holders that break the rule together

	// These count what the store's guarantees allow during a failover.
	excused   int // grants that broke the rule
	reordered int // tokens granted after a greater one
	repeated  int // runs after a recorded success
}

func (v *verdict) violate(format string, args ...any) {
	v.violations = append(v.violations, fmt.Sprintf(format, args...))
}

// check judges a history. A hold counts from its grant until its holder last saw
// the lease valid, which leaves out holders that had been told, and the time that
// a paused one could not have been.
func check(h *history, set map[string]bool) (v verdict) {
	byKey := make(map[string][]Hold)
	for _, hold := range h.Holds {
		if hold.Added && !set[fmt.Sprint(hold.ID)] {
			v.violate("lost write: %+v", hold)
		}
		if hold.Confirmed > 0 {
			byKey[hold.Key] = append(byKey[hold.Key], hold)
		}
	}
	// Each of these checks takes one key's holds in the order of their grants.
	for _, holds := range byKey {
		slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.Granted, b.Granted) })
		v.checkRule(holds, h.Faults)
		v.checkTokens(holds, h.Faults)
		v.checkRuns(holds, h.Faults)
	}
	v.checkRate(byKey[worker.GateKey], h.Faults)
	return v
}

func fit(holders ...Hold) bool {
	weight, limit := int64(0), int64(dsync.Unlimited)
	for _, h := range holders {
		weight, limit = weight+h.Weight, min(limit, h.Limit)
	}
	return weight <= limit
}

// checkRule judges each grant against those who held the key at that moment.
func (v *verdict) checkRule(holds []Hold, faults []Fault) {
	var holders []Hold
	for _, h := range holds {
		holders = append(slices.DeleteFunc(holders, func(earlier Hold) bool { return earlier.Confirmed < h.Granted }), h)
		if fit(holders...) {
			continue
		}
		// A holder that a failover has forgotten is told at its next renewal, and at
		// the latest when its lease runs out. Only a grant made meanwhile is excused.
		strict := slices.DeleteFunc(slices.Clone(holders), func(h Hold) bool { return mayForget(faults, h.Granted, h.Granted) })
		if fit(strict...) {
			v.excused++
			continue
		}
		v.violate("two holders of %s: %+v", h.Key, strict)
		if v.witness == nil {
			v.witness = strict
		}
	}
}

// checkTokens takes holds in the order of their grants.
func (v *verdict) checkTokens(holds []Hold, faults []Fault) {
	type shape struct{ weight, limit int64 }
	greatest := make(map[shape]Hold)
	seen := make(map[dsync.Token]bool)
	for _, h := range holds {
		if seen[h.Token] {
			v.violate("token given twice: %+v", h)
		}
		seen[h.Token] = true
		for _, earlier := range greatest {
			switch {
			case fit(earlier, h) || earlier.Token <= h.Token:
			case slices.ContainsFunc(faults, func(f Fault) bool { return f.covers(earlier) && f.covers(h) }):
				v.reordered++ // two primaries, each with a queue of its own
			default:
				v.violate("token fell: %+v came after %+v", h, earlier)
			}
		}
		if s := (shape{h.Weight, h.Limit}); h.Token > greatest[s].Token {
			greatest[s] = h
		}
	}
}

// checkRuns looks for a run of a Once or a Job after a recorded success. For a Job,
// that is a run for the same due time or an earlier one.
func (v *verdict) checkRuns(holds []Hold, faults []Fault) {
	var success Hold // the latest
	for _, h := range holds {
		switch {
		case !success.Succeeded || h.Due > success.Due:
		case mayForget(faults, success.Granted, h.Granted):
			v.repeated++
		default:
			v.violate("run after a success of %s: %+v came after %+v", h.Key, h, success)
		}
		if h.Succeeded {
			success = h
		}
	}
}

// checkRate looks for a span in which the gate admitted too many. The store decides
// on a call at some moment from Asked to Granted, so a call counts in a span only if
// both are inside it. A call that a failover may have met does not count.
func (v *verdict) checkRate(holds []Hold, faults []Fault) {
	const (
		longest = 1000                  // calls in a span, which keeps the check linear
		grain   = 10 * time.Millisecond // the store's clock is coarser than ours
	)
	rate := worker.GateRate
	holds = slices.DeleteFunc(slices.Clone(holds), func(h Hold) bool { return mayForget(faults, h.Asked, h.Granted) })
	for i, first := range holds {
		// Calls that were asked after first may have been granted before it.
		from, _ := slices.BinarySearchFunc(holds[:i], first.Asked, func(h Hold, t time.Duration) int { return cmp.Compare(h.Granted, t) })
		calls := 0
		for _, last := range holds[from:min(len(holds), from+longest)] {
			if last.Asked < first.Asked {
				continue
			}
			calls++
			span := last.Granted - first.Asked
			if allowed := rate.Burst + int((span+grain)*time.Duration(rate.N)/rate.Per); calls > allowed {
				v.violate("rate exceeded: %d calls in %v, from %+v to %+v", calls, span, first, last)
				return
			}
		}
	}
}
