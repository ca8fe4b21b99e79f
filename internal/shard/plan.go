package shard

import (
	"slices"
	"time"

	"github.com/dsync-go/dsync/internal/group"
)

// A planner turns one worker's views of the group into the shards that it should have.
// It does no I/O.
type planner struct {
	n     int
	delay time.Duration

	self     int64  // the worker's token in the last view
	peers    []peer // all that were in the last view
	workers  []peer // those of them that take a share of n shards
	namesake int64
	reserves []timedReservation // oldest first
}

type timedReservation struct {
	reservation
	until time.Time
}

// see takes in a view that has this worker at index self.
func (p *planner) see(members []group.Member, self int, now time.Time) {
	before, former := p.workers, p.self
	p.self, p.peers = members[self].Token, peersOf(members)
	p.workers = slices.DeleteFunc(slices.Clone(p.peers), func(w peer) bool { return w.N != p.n || w.Leaving })
	if p.delay == 0 {
		return
	}
	for _, w := range before {
		stays := slices.ContainsFunc(p.workers, func(other peer) bool { return other.Token == w.Token })
		if !stays && w.Token != former && len(w.Holds) > 0 {
			r := reservation{Leaver: w.Token, Name: nameOf(w.Owner), After: max(w.Token, w.Namesake), Shards: w.Holds}
			p.reserves = append(p.reserves, timedReservation{r, now.Add(p.delay)})
		}
	}
	for _, w := range p.workers {
		if w.Token > p.self && w.Owner == members[self].Owner {
			p.namesake = max(p.namesake, w.Token)
		}
		// An empty reservation stays, so that its heir does not inherit another.
		for i := range p.reserves {
			p.reserves[i].Shards = p.reserves[i].Shards.without(w.Holds)
		}
	}
}

// expire drops the reservations whose time is up, and returns when the next one's is.
func (p *planner) expire(now time.Time) (next time.Time) {
	for len(p.reserves) > 0 && !now.Before(p.reserves[0].until) {
		p.reserves = p.reserves[1:]
	}
	if len(p.reserves) > 0 {
		return p.reserves[0].until
	}
	return next
}

// rivalCount returns another number of shards that keeps this worker from taking any, or 0.
// That is the oldest worker's, or that of a worker which still holds shards. An item
// belongs to different shards under the two numbers, so their leases would not exclude each other.
func (p *planner) rivalCount() int {
	for i, other := range p.peers {
		if other.N != p.n && (i == 0 || len(other.Holds) > 0) {
			return other.N
		}
	}
	return 0
}

// share returns the shards that the worker should have, given that it holds these.
//
// The cards lag behind the leases, so what the worker holds overrides them. It then gives
// up only a surplus. Otherwise two workers could swap two shards for ever, each following
// the cards from before the last swap.
func (p *planner) share(holds set) (mine set) {
	self := slices.IndexFunc(p.workers, func(w peer) bool { return w.Token == p.self })
	if self < 0 || p.rivalCount() != 0 {
		return nil
	}
	// The published reservations come first, because the other workers go by them.
	var reservations []reservation
	for _, w := range append(slices.Clip(p.workers), peer{card: p.card(nil)}) {
		for _, r := range w.Reserves {
			if !slices.ContainsFunc(reservations, func(known reservation) bool { return known.Leaver == r.Leaver }) {
				reservations = append(reservations, r)
			}
		}
	}
	workers := slices.Clone(p.workers)
	for w := range workers {
		workers[w].Holds = workers[w].Holds.without(holds)
	}
	workers[self].Holds = holds
	for i, w := range assign(p.n, workers, reservations) {
		if w == self {
			mine.add(i)
		}
	}
	return mine
}

// card returns what the worker should publish while it holds these shards.
func (p *planner) card(holds set) card {
	c := card{N: p.n, Holds: holds, Namesake: p.namesake}
	for _, r := range p.reserves {
		c.Reserves = append(c.Reserves, r.reservation)
	}
	return c
}
