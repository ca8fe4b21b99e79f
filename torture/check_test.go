//go:build unix

package torture

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/dsync-go/dsync"
)

// A verdict is what the checks make of a history.
type verdict struct {
	violations []string
	excused    int                   // episodes with two holders that the store's guarantees allow
	reordered  int                   // tokens granted after a greater one, during a failover
	witness    []porcupine.Operation // the first episode that breaks the rule
}

// A step is a holder coming or going.
type step struct {
	Hold
	leaves bool
}

// grantRule is the model of one key. Its state is the holders.
var grantRule = porcupine.Model{
	Init: func() any { return []Hold(nil) },
	Step: func(state, input, _ any) (bool, any) {
		holders, s := state.([]Hold), input.(step)
		if s.leaves {
			return true, slices.DeleteFunc(slices.Clone(holders), func(h Hold) bool { return h.ID == s.ID })
		}
		holders = append(slices.Clip(holders), s.Hold)
		return fit(holders...), holders
	},
	Equal: func(a, b any) bool { return slices.Equal(a.([]Hold), b.([]Hold)) },
	DescribeOperation: func(input, _ any) string {
		s := input.(step)
		if s.leaves {
			return fmt.Sprint("last holds ", s.Token)
		}
		return fmt.Sprintf("takes %d of %d of %s with %d", s.Weight, s.Limit, s.Key, s.Token)
	},
}

func fit(holders ...Hold) bool {
	weight, limit := int64(0), int64(dsync.Unlimited)
	for _, h := range holders {
		weight, limit = weight+h.Weight, min(limit, h.Limit)
	}
	return weight <= limit
}

// check judges a history. A hold counts from its grant until its holder last saw
// the lease valid, which leaves out holders that had been told, and the time that
// a paused one could not have been.
func check(h *history, set map[string]bool) (v verdict) {
	byKey := make(map[string][]Hold)
	for _, hold := range h.Holds {
		if hold.Added && !set[hold.ID] {
			v.violations = append(v.violations, fmt.Sprintf("lost write: %+v", hold))
		}
		if hold.Confirmed > 0 {
			byKey[hold.Key] = append(byKey[hold.Key], hold)
		}
	}
	for _, holds := range byKey {
		slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.Granted, b.Granted) })
		v.checkTokens(holds, h.Faults)
		// The key is free between episodes, so each can be checked alone.
		for len(holds) > 0 {
			n, end := 1, holds[0].Confirmed
			for ; n < len(holds) && holds[n].Granted <= end; n++ {
				end = max(end, holds[n].Confirmed)
			}
			v.checkEpisode(holds[:n], h.Faults)
			holds = holds[n:]
		}
	}
	return v
}

func (v *verdict) checkEpisode(holds []Hold, faults []Fault) {
	if len(holds) == 1 || porcupine.CheckOperations(grantRule, operations(holds)) {
		return
	}
	// A holder that a failover has forgotten is told at its next renewal, and at
	// the latest when its lease runs out. Only a grant made meanwhile is excused.
	strict := slices.DeleteFunc(slices.Clone(holds), func(h Hold) bool {
		return slices.ContainsFunc(faults, func(f Fault) bool { return f.covers(h) })
	})
	if porcupine.CheckOperations(grantRule, operations(strict)) {
		v.excused++
		return
	}
	v.violations = append(v.violations, fmt.Sprintf("two holders: among %+v", holds[:min(len(holds), 4)]))
	if v.witness == nil {
		v.witness = operations(holds)
	}
}

func operations(holds []Hold) (ops []porcupine.Operation) {
	for _, h := range holds {
		at := func(t time.Duration, leaves bool) porcupine.Operation {
			return porcupine.Operation{ClientId: h.Worker, Input: step{h, leaves}, Call: int64(t), Return: int64(t)}
		}
		ops = append(ops, at(h.Granted, false), at(h.Confirmed+1, true))
	}
	return ops
}

// checkTokens takes holds in the order of their grants.
func (v *verdict) checkTokens(holds []Hold, faults []Fault) {
	type shape struct{ weight, limit int64 }
	greatest := make(map[shape]Hold)
	seen := make(map[dsync.Token]bool)
	for _, h := range holds {
		if seen[h.Token] {
			v.violations = append(v.violations, fmt.Sprintf("token given twice: %+v", h))
		}
		seen[h.Token] = true
		for _, earlier := range greatest {
			switch {
			case fit(earlier, h) || earlier.Token <= h.Token:
			case slices.ContainsFunc(faults, func(f Fault) bool { return f.covers(earlier) && f.covers(h) }):
				v.reordered++ // two primaries, each with a queue of its own
			default:
				v.violations = append(v.violations, fmt.Sprintf("token fell: %+v came after %+v", h, earlier))
			}
		}
		if s := (shape{h.Weight, h.Limit}); h.Token > greatest[s].Token {
			greatest[s] = h
		}
	}
}
