package rate

import (
	"cmp"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

const (
	// staleness is how long a client acts on what it has seen of a bucket.
	staleness = 100 * time.Millisecond

	// quantum is how much of a rate a client reserves at a time, beyond what it
	// needs for the round trips to take and to look. Its other waiters stay in its
	// own queue, so clients take turns however many waiters each has.
	quantum = 50 * time.Millisecond
)

// A view is a bucket as one reply showed it.
type view struct {
	full, now, paused int64 // as in [backend.Outcome]
	sent, received    time.Time
	asked, answered   uint64 // the numbers of those two events
}

func (v view) of(o backend.Outcome) view {
	v.full, v.now, v.paused = o.Full, o.Now, o.Paused
	return v
}

// clock returns a time that the store's clock has certainly reached at t.
func (v view) clock(t time.Time) int64 { return v.now + int64(t.Sub(v.received)) }

// local returns a time at which the store's clock has certainly reached moment.
func (v view) local(moment int64) time.Time { return v.received.Add(time.Duration(moment - v.now)) }

// ahead returns how long after t the bucket is full.
func (v view) ahead(t time.Time) time.Duration {
	if v.received.IsZero() {
		return 0
	}
	return time.Duration(max(0, v.full-v.clock(t)))
}

// until returns the last time at which the view may admit a caller.
func (v view) until() time.Time { return v.sent.Add(lifetime(v.received.Sub(v.sent))) }

// lifetime returns how long after its request a view may admit callers. On a slow
// link that has to be longer than staleness, or nobody would be admitted.
func lifetime(trip time.Duration) time.Duration { return max(staleness, trip+trip/8) }

// A bucket is what a client knows of one key at one rate.
type bucket struct {
	rates          *Rates
	key            string
	interval, span time.Duration // the time for one token, and for a whole burst

	users int  // its calls and unfinished ops
	used  bool // since the last sweep

	view     view          // from the request that was sent last
	refusing bool          // that request was refused
	trip     time.Duration // how long the last request took
	changed  tasks.Signal  // an op other than a Take has finished
	looking  *op           // the last background look
	looked   time.Time     // when it began
	trouble  error         // why the last request failed, or nil
	failures int           // how many have failed in a row
	failedAt time.Time

	queue    []*op         // waiters that have not been sent, in order of arrival
	asking   time.Duration // the cost of the waiters that have been sent
	reserved time.Duration // the cost of those that may reserve, until their wait is over
	trying   int           // how many of those that have been sent may not reserve

	cells *cells // set if the store cannot spend
}

// newOp returns an op that has not been sent.
func (b *bucket) newOp(action backend.Action, cost time.Duration) *op {
	b.users++
	if action != backend.Look {
		b.rates.addBusy(1)
	}
	step := backend.Step{Key: b.key, Action: action, Interval: b.interval, Span: b.span, Cost: cost, Count: 1, Limit: b.span}
	return &op{bucket: b, step: step, done: make(chan struct{})}
}

// see records a reply.
func (b *bucket) see(v view, refused bool) {
	b.trouble, b.failures, b.trip = nil, 0, v.received.Sub(v.sent)
	if v.asked >= b.view.asked {
		b.view, b.refusing = v, refused
	}
	if b.cells != nil {
		b.cells.share.check(v)
	}
}

// wait returns how long after now the last view has room for cost.
func (b *bucket) wait(cost time.Duration, now time.Time) time.Duration {
	return b.view.ahead(now) + cost - b.span
}

// fresh reports whether the last view may be given as the bucket's state at now.
func (b *bucket) fresh(now time.Time) bool { return now.Sub(b.view.sent) < staleness }

// status returns the state of the bucket now, going by v.
func (b *bucket) status(v view) Status {
	ahead := v.ahead(time.Now())
	return Status{Remaining: int(max(0, b.span-ahead) / b.interval), ResetAfter: ahead}
}

// enqueue puts a waiter's op in the client's queue, at its caller's place. Call
// advance afterwards.
func (b *bucket) enqueue(o *op) {
	i, _ := b.place(o)
	o.state, b.queue = queued, slices.Insert(b.queue, i, o)
}

// dequeue takes o out of the client's queue.
func (b *bucket) dequeue(o *op) {
	if i, _ := b.place(o); i == 0 {
		b.queue[0], b.queue = nil, b.queue[1:]
	} else {
		b.queue = slices.Delete(b.queue, i, i+1)
	}
}

func (b *bucket) place(o *op) (int, bool) {
	return slices.BinarySearchFunc(b.queue, o, func(a, b *op) int { return cmp.Compare(a.arrival, b.arrival) })
}

// advance sends the first waiters. Each may reserve future tokens, until the
// client has its quantum. Further ones are sent only if their tokens seem to be
// there now. Those may come back refused, so nobody reserves behind them meanwhile.
func (b *bucket) advance() {
	for len(b.queue) > 0 {
		o := b.queue[0]
		reserve := b.trying == 0 && b.reserved < quantum+2*b.trip
		if !reserve && b.wait(b.asking+o.step.Cost, time.Now()) > 0 {
			return
		}
		b.promote(o, reserve)
	}
}

// promote sends a waiter's op from the client's queue.
func (b *bucket) promote(o *op, reserve bool) {
	b.dequeue(o)
	b.asking, o.promoted = b.asking+o.step.Cost, time.Now()
	if o.reserves, o.tries = reserve, !reserve; reserve {
		b.reserved += o.step.Cost
	} else {
		b.trying++
	}
	if reserve && b.cells == nil { // a round on the cells knows the wait exactly
		b.lookEarly(o.promoted, b.wait(b.asking, o.promoted.Add(b.trip)))
	}
	o.send()
}

// recall stops counting a waiter's op as sent.
func (b *bucket) recall(o *op) {
	if b.asking -= o.step.Cost; o.tries {
		b.trying--
	}
}

// unreserve stops counting o against the client's quantum. Call advance afterwards.
func (b *bucket) unreserve(o *op) {
	if o.reserves {
		o.reserves, b.reserved = false, b.reserved-o.step.Cost
	}
}

// giveBack returns the tokens that o took. It returns the op that does so, or nil
// if no request is needed.
func (b *bucket) giveBack(o *op) *op {
	if b.cells != nil && b.cells.share.putBack(o) {
		b.unreserve(o)
		b.advance()
		return nil
	}
	undo := b.newOp(backend.Undo, o.step.Cost)
	undo.step.Full, undo.step.Paused = o.result.full, o.result.paused
	// The next waiter must not reserve behind these tokens before they are back.
	undo.reserves, o.reserves = o.reserves, false
	undo.send()
	return undo
}
