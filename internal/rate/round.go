package rate

import (
	"errors"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// cells carries out a bucket's steps on a store that has only compare-and-swap.
// One goroutine makes rounds, so a client is one contender however many of its
// callers wait. A round applies all the waiting steps to the last values seen, and
// swaps in the result.
type cells struct {
	*bucket
	ops      []*op // for the next round
	running  bool
	progress time.Time // when the store last answered any request of a round
	stuck    bool      // its last swap got no answer, so a read is not progress

	seen      reading
	swapTrip  time.Duration // how long the last swap took
	shared    bool          // another client wrote after this one's last round
	otherRate time.Time     // when a note last showed a client with another rate
	share     share
	turn      turn
}

// add serves o from the client's share if it can, and otherwise from the store.
func (c *cells) add(o *op) {
	switch {
	case o.step.Action == backend.Look: // it writes nothing, so it need not wait for a round
		c.rates.spawn(func() { c.answerLook(o) })
	case !c.serveFromShare(o):
		if c.ops = append(c.ops, o); !c.running {
			c.running = true
			c.rates.spawn(c.makeRounds)
		}
	}
}

func (c *cells) answerLook(o *op) {
	if !o.wanted() {
		return
	}
	s, err := c.rates.session()
	var r reading
	if err == nil {
		r, err = c.load(s, o.failures)
	}
	if err != nil {
		c.rates.fail([]*op{o}, err, false)
		return
	}
	answerAll([]*op{o}, c.viewOf(r), 0)
}

// makeRounds runs until no op is waiting.
func (c *cells) makeRounds() {
	var lost losses
	for len(c.ops) > 0 {
		ops := c.ops
		c.ops = nil
		ops = slices.DeleteFunc(ops, func(o *op) bool { return !o.wanted() || c.serveFromShare(o) })
		if len(ops) == 0 || c.round(ops, lost.count) {
			lost = losses{}
			c.releaseTurn()
		} else {
			c.ops = append(ops, c.ops...)
			lost.add()
			c.contend(lost)
		}
	}
	c.running = false
}

// round makes one attempt to carry out ops. It reports false if they have to be
// tried again, because another client was quicker.
func (c *cells) round(ops []*op, lost int) (done bool) {
	failures := slices.MaxFunc(ops, func(a, b *op) int { return a.failures - b.failures }).failures
	s, err := c.rates.session()
	if err != nil {
		c.rates.fail(ops, err, false)
		return true
	}
	c.watchTurn(s)

	// A lone client swaps without reading. But only a read can tell that there is
	// nothing to change.
	if now, ok := c.dateWithoutRead(ops); ok && c.seen.current && !c.shared {
		if p := c.plan(ops, lost, now); p.changes() {
			return c.commit(s, p, view{sent: time.Now(), asked: c.rates.nextEvent()}, failures)
		}
	}
	r, err := c.loadSettled(s, failures)
	if err != nil {
		c.rates.fail(ops, err, false)
		return true
	}
	c.shared = lost > 0 || c.seen.rate != r.rate && c.seen.answered != 0 && r.rate != ""
	c.seen = r
	p := c.plan(ops, lost, r.clock(time.Now()))
	if !p.changes() {
		c.answer(p, r.view)
		return true
	}
	return c.commit(s, p, r.view, failures)
}

// A plan is the result of applying a round's steps.
type plan struct {
	ops           []*op
	outcomes      []backend.Outcome // of each op
	now           int64
	before, after backend.Bucket
	share         time.Duration // the client's new share, which is taken last
	shareFull     int64         // the bucket's Full right after that
}

func (p plan) changes() bool { return p.after != p.before }

// waits reports whether any caller of the plan can wait for tokens.
func (p plan) waits() bool { return slices.ContainsFunc(p.ops, func(o *op) bool { return o.reserves }) }

// plan applies ops to the last values seen, at the moment now.
func (c *cells) plan(ops []*op, lost int, now int64) plan {
	local := time.Now()
	p := plan{ops: ops, outcomes: make([]backend.Outcome, len(ops)), now: now, before: c.seen.state, after: c.seen.state}
	for i, o := range ops {
		p.after, p.outcomes[i] = p.after.Apply(o.stepAt(local), p.now)
	}
	c.planShare(&p, lost)
	if p.changes() && c.unexplained(min(p.before.Full, p.after.Full), now) {
		p.after.Interval = 0
	}
	if p.changes() && p.after.Full == p.before.Full {
		p.after.Full++ // every change must fail the swaps of those who have not seen it
	}
	return p
}

// commit swaps in p, and answers its ops unless it has lost the race. v says when
// the round's first request was sent.
func (c *cells) commit(s *engine.Session, p plan, v view, failures int) (done bool) {
	began, read := time.Now(), c.seen
	for i, o := range p.ops {
		if o.reserves && p.outcomes[i].Taken > 0 {
			c.lookEarly(began, time.Duration(p.outcomes[i].Full-p.now)-c.span)
		}
	}
	if p.share > 0 && p.waits() && p.before.Full < p.now+int64(c.span) {
		c.look(began) // the share is due at once, when the round's own read will be too old
	}
	noteLeft, err := c.swap(s, p, failures)
	v.received, v.answered = time.Now(), c.rates.nextEvent()

	// Callers wait for the note only if it may hold news, for them or for others.
	if err == nil && noteLeft && (!c.shared || p.marks() || p.after.Interval != read.noted.Interval) {
		noteLeft = false
		if noteErr := c.writeNote(s, p); p.marks() {
			err = noteErr
		}
	}
	switch {
	case errors.Is(err, backend.ErrConflict):
		return false
	case err != nil:
		c.rates.fail(p.ops, err, true)
		return true
	}
	c.answer(p, v)
	c.swapTrip = v.received.Sub(began)
	c.trip = max(c.swapTrip, read.received.Sub(read.sent))
	if noteLeft {
		_ = c.writeNote(s, p) // the next round writes another
	}
	return true
}

// answer gives the ops of a round their outcomes.
func (c *cells) answer(p plan, v view) {
	c.progress = time.Now()
	last := len(p.ops) - 1
	whole := v.of(p.outcomes[last])
	whole.full = max(whole.full, p.shareFull)
	c.see(whole, p.ops[last].step.Action == backend.Take && p.outcomes[last].Taken == 0)
	for i, o := range p.ops {
		o.answer(v.of(p.outcomes[i]), p.outcomes[i].Taken > 0)
	}
	c.keepShare(p, whole)
	c.advance()
}
