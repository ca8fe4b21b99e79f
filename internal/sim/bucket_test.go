package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

// rounding is the error that comparisons of tokens allow.
const rounding = 1e-3

// A bucket is the model of a rate. It shares no code with dsync, and counts
// tokens where dsync counts time.
type bucket struct {
	rate        dsync.Rate
	used        float64 // tokens missing from a full bucket; above Burst in debt
	now, resume time.Duration
}

func (b *bucket) advance(to time.Duration) {
	if to > b.now {
		b.used, b.now = max(0, b.used-tokens(b.rate, to-b.now)), to
	}
}

func (b *bucket) take(n float64) { b.used += n }
func (b *bucket) give(n float64) { b.used = max(b.floor(), b.used-n) }
func (b *bucket) reset()         { b.used, b.resume = 0, 0 }

func (b *bucket) pause(until time.Duration) {
	b.resume = max(b.resume, until)
	b.used = max(b.used, b.floor())
}

// floor keeps a paused bucket on course to be empty when it resumes.
func (b *bucket) floor() float64 {
	if b.resume < b.now || b.resume == 0 {
		return 0
	}
	return float64(b.rate.Burst) + tokens(b.rate, b.resume-b.now)
}

// A call changes the bucket at some unknown time while it runs. So the checks play
// the record twice: with the timing that leaves most tokens, and with the timing
// that leaves fewest. The real bucket must lie between the two.

// A move is a use at the time that one of those plays gives it.
type move struct {
	*use
	at   time.Duration
	most float64 // in the worst case: the tokens that it can hold while it runs
	kept float64 // and those that it can have spent for good
}

func sortMoves(moves []move) {
	slices.SortStableFunc(moves, func(a, b move) int { return cmp.Compare(a.at, b.at) })
}

// A bestCase spends as early as possible and gives back as late as possible, so
// that the least refill is lost to a full bucket. It ignores pauses.
type bestCase struct {
	rate  dsync.Rate
	skew  time.Duration
	moves []move
}

// bestCase counts each admitted call at the time that counted gives.
func (m *meter) bestCase(counted func(*use) time.Duration) bestCase {
	_, greatest := m.extremes()
	play := bestCase{rate: greatest, skew: m.w.skew}
	for _, u := range m.uses {
		switch {
		case u.admitted():
			play.moves = append(play.moves, move{use: u, at: counted(u)})
		case u.action == charge && u.result.ok():
			play.moves = append(play.moves, move{use: u, at: u.began})
		case u.action == reset:
			play.moves = append(play.moves, move{use: u, at: max(u.settled+staleness+2*m.w.longestTrip(), m.refundsEnd(u))})
		case u.action == credit:
			play.moves = append(play.moves, move{use: u, at: m.creditLasts(u, counted)})
		}
	}
	sortMoves(play.moves)
	return play
}

// refundsEnd returns when the calls that ran during a fill have given back their
// tokens. If the fill reached Burst it covered those too, so they come on top.
func (m *meter) refundsEnd(fill *use) time.Duration {
	until := fill.settled
	for _, u := range m.uses {
		if u.mayGiveBack() && u.began <= fill.settled {
			until = max(until, u.settled)
		}
	}
	return until
}

// creditLasts returns until when an Adjust that gives back can add to the calls
// that are admitted. It makes room beside tokens that are already reserved.
func (m *meter) creditLasts(credit *use, counted func(*use) time.Duration) time.Duration {
	until := m.refundsEnd(credit)
	for _, u := range m.uses {
		if u.admitted() && u.began <= credit.settled {
			until = max(until, counted(u))
			if m.shared() {
				until = max(until, u.waited+refill(u.rate, float64(u.rate.Burst))+longestShare)
			}
		}
	}
	return until
}

// leastUsed returns the fewest tokens that can be missing at a time, given that
// the calls which known accepts have spent theirs.
func (p bestCase) leastUsed(at time.Duration, known func(*use) bool) float64 {
	b := bucket{rate: p.rate}
	for _, m := range p.moves {
		if m.began > at {
			continue
		}
		switch b.advance(min(m.at, at)); {
		case m.action == reset:
			b.reset()
		case m.action == credit:
			b.give(float64(m.n))
		case known(m.use):
			b.take(float64(m.n))
		}
	}
	b.advance(at + p.skew)
	return b.used
}

// A worstCase spends as late as possible and gives back as early as possible. It
// counts every request whose outcome is unknown as spent.
type worstCase struct {
	rate  dsync.Rate
	skew  time.Duration
	moves []move
}

func (m *meter) worstCase() worstCase {
	least, greatest := m.extremes()
	least.Burst = greatest.Burst // what a pause can use up
	play := worstCase{rate: least, skew: m.w.skew}
	for _, u := range m.uses {
		switch u.action {
		case spend, charge:
			if most := float64(u.n * u.takes()); most > 0 {
				play.moves = append(play.moves, move{u, u.settled, most, most})
			}
		case pause:
			play.moves = append(play.moves, move{use: u, at: u.began})
		case credit, reset:
			// A bucket that is full at a fast rate has no room for a credit, though a slow caller still finds tokens missing.
			if u.result.ok() && !m.did(u.began, u.ended, pause) && (u.action == reset || len(m.rates) == 1) {
				play.moves = append(play.moves, move{use: u, at: u.began - 1}) // before a spend at the same instant
			}
		}
	}
	sortMoves(play.moves)
	for i := range play.moves {
		if mv := &play.moves[i]; mv.action == spend {
			mv.kept = play.kept(*mv)
		}
	}
	return play
}

// takes returns how many times the call can have taken its tokens.
func (u *use) takes() int {
	n := len(u.parts) // a waiter tries for the others again after each part that it waits for
	switch {
	case u.action == spend && u.style == tries && len(u.parts) == 1 && u.refusal() != nil:
		n = 0
	case u.style != waits:
		n = 1
	}
	// A pause or a reset voids a reservation, a request that fails is sent again, and a
	// gate starts again if it loses its permit.
	for _, other := range u.meter.uses {
		if (other.action == pause || other.action == reset) && u.action == spend && other.began <= u.waited && other.settled+staleness >= u.began {
			n += len(u.parts)
		}
	}
	for _, failure := range u.link.failures {
		if failure.overlaps(u.began, u.waited) {
			n += len(u.parts)
		}
	}
	if u.weight > 0 {
		n += len(u.parts) * u.w.server.evictions(u.client, u.key(), u.began, u.waited)
	}
	if u.w.crowd && !u.link.healthy(u.began, u.waited) {
		n += len(u.parts)
	}
	return n
}

// kept returns how many tokens a call can have left spent. It must give back all
// that it did not use, unless someone can have reserved tokens behind them.
func (p worstCase) kept(m move) float64 {
	var spent float64
	if m.admitted() {
		spent = float64(m.n)
	}
	if spent == m.most || m.rough || m.graceEnds <= m.settled || !m.link.healthy(m.began, m.settled) || len(m.meter.rates) > 1 {
		return m.most
	}
	alone := !slices.ContainsFunc(m.meter.uses, func(u *use) bool {
		return u != m.use && u.action != look && u.began <= m.settled && u.settled >= m.began
	})
	switch {
	case alone:
		return spent
	case p.mostUsed(m.began, m.settled) <= float64(m.rate.Burst):
		return min(m.most, spent+tokens(m.rate, m.settled-m.began+p.skew)) // what refilled meanwhile is not given back
	}
	return m.most
}

// mostUsed returns the most tokens that can be missing at any moment in that time.
func (p worstCase) mostUsed(from, to time.Duration) float64 {
	b, running := bucket{rate: p.rate}, 0.0
	for _, m := range p.moves {
		if m.began > to {
			continue
		}
		switch b.advance(min(m.at, from)); {
		case m.action == pause:
			b.pause(m.settled + m.pause)
		case m.settled >= from:
			running += m.most
		case m.action == reset:
			b.reset()
		case m.action == credit:
			b.give(float64(m.n))
		default:
			b.take(m.kept)
		}
	}
	b.advance(from)
	return b.used + running + tokens(p.rate, p.skew)
}
