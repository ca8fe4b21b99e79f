package engine

import (
	"container/list"
	"context"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// A throttle decides how many enqueues are in flight, and which claim is sent
// next. Renewals and removals do not pass through it.
//
// An overloaded store answers later the more it is sent, until no answer comes
// in time to be used. So late answers narrow the window, and the excess waits
// here, where a caller that gives up has cost the store nothing.
type throttle struct {
	inFlight int
	owed     int       // removals that claims which were sent still need in the background
	window   float64   // how many may be in flight; see hasRoom
	strained time.Time // when an answer was last late, or a claim last ended its wait

	unloaded time.Duration // how long an enqueue takes with few others in flight
	usual    time.Duration // how long one takes now, as a moving average

	line   list.List // of *claim, oldest first
	passed list.List // of *claim: those taken from the line with too little time left
}

// A turn is a claim's wait in the throttle.
type turn struct {
	place    *list.Element // in line or passed; nil once it has left both
	passedAs *waiter       // whom the claim stood for when it was passed over, if it was
	come     bool          // it counts as in flight
	called   tasks.Signal
}

// A flight is an enqueue that has been sent.
type flight struct {
	sent   time.Time
	among  int           // enqueues in flight then, with this one, and removals owed
	budget time.Duration // of its waiter
}

// tryTake counts one more enqueue as in flight, if there is room and no claim
// waits for it.
func (t *throttle) tryTake() bool {
	if t.window < maxEnqueues && !t.overloaded() {
		t.window = maxEnqueues
	}
	if t.hasWaiting() || !t.hasRoom() {
		return false
	}
	t.inFlight++
	return true
}

// hasRoom reports whether another enqueue may be sent. Under overload, clean-up
// comes first, and takes up all of the window but its minimum.
func (t *throttle) hasRoom() bool {
	if t.window == maxEnqueues {
		return t.inFlight < maxEnqueues
	}
	return t.inFlight < minEnqueues || float64(t.inFlight+t.owed) < t.window
}

func (t *throttle) hasWaiting() bool { return t.line.Len()+t.passed.Len() > 0 }

// overloaded reports whether claims wait, or there was a sign of overload lately.
func (t *throttle) overloaded() bool {
	return t.hasWaiting() || time.Since(t.strained) < overloadMemory
}

// isQuick reports whether enqueues are being answered well within inlineGrace.
func (t *throttle) isQuick() bool { return t.usual > 0 && t.usual <= inlineGrace/4 }

// noteSlow records that an enqueue has taken inlineGrace, and may never be answered.
func (t *throttle) noteSlow() { t.usual = max(t.usual, inlineGrace) }

// give undoes a take, and calls as many claims as there is room for.
func (t *throttle) give() {
	t.inFlight--
	for t.hasRoom() && t.hasWaiting() {
		t.strained = time.Now()
		cl := t.next(t.strained)
		t.leave(cl)
		t.inFlight++
		cl.turn.come = true
		cl.turn.called.Fire()
	}
}

// next returns the oldest claim whose caller has time for the answer. If there
// is none, the one that was passed over last has the best chance.
func (t *throttle) next(now time.Time) *claim {
	for t.line.Len() > 0 {
		cl := t.line.Front().Value.(*claim)
		w := cl.queue.waiterOf(cl)
		if w == nil || w.deadline.IsZero() || w.deadline.Sub(now) >= timeForAnswer(t.usual) {
			return cl // one with no waiter gives its turn straight back
		}
		t.leave(cl)
		cl.turn.place, cl.turn.passedAs = t.passed.PushBack(cl), w
	}
	return t.passed.Back().Value.(*claim)
}

// leave takes cl out of the list that it is in.
func (t *throttle) leave(cl *claim) {
	if cl.turn.passedAs != nil {
		t.passed.Remove(cl.turn.place)
	} else {
		t.line.Remove(cl.turn.place)
	}
	cl.turn.place, cl.turn.passedAs = nil, nil
}

// adapt fits the window to an answer that took so long, and should have taken
// no longer than target.
func (t *throttle) adapt(f flight, took, target time.Duration) {
	// If the time grows in step with the number in flight, this many meet the target.
	fitting := float64(f.among) * float64(target) / float64(took)
	switch {
	case took <= target: // one more for each answer doubles the window in a round trip
		t.window = min(max(t.window, fitting), t.window+1, maxEnqueues)
	case f.among > minEnqueues: // a request that is slow on its own is no sign of overload
		t.window, t.strained = max(min(t.window, fitting), minEnqueues), f.sent.Add(took)
	}
}

// measure records how long an answer took. Only a lightly loaded store can show
// that it has become slower, or else a lasting overload would come to look normal.
func (t *throttle) measure(f flight, took time.Duration) {
	if t.usual == 0 {
		t.usual, t.unloaded = took, took
	}
	t.usual += (took - t.usual) / 8
	if took < t.unloaded {
		t.unloaded = took
	} else if f.among <= minEnqueues {
		t.unloaded += (took - t.unloaded) / 4
	}
}

// awaitTurn takes from the throttle, and reports whether it could before the
// claim was given up or ctx ended. It unlocks the mutex if it has to wait.
func (cl *claim) awaitTurn(ctx context.Context) bool {
	q, e := cl.queue, cl.queue.engine
	t := &e.enqueues
	if t.tryTake() {
		return true
	}
	cl.turn = &turn{place: t.line.PushBack(cl)}
	q.throttled++
	e.await(ctx, &cl.turn.called)
	q.throttled--
	q.answered = e.answered

	come, wanted := cl.turn.come, ctx.Err() == nil
	if !come {
		t.leave(cl)
	} else if !wanted {
		t.give()
	}
	cl.turn = nil
	return come && wanted
}

// recall puts a claim that was passed over back at the head of the line, if it
// now stands for another waiter. That one may have more time.
func (q *queue) recall() {
	if q.throttled == 0 {
		return
	}
	t, w := &q.engine.enqueues, q.head
	for _, cl := range q.pending {
		if cl.turn != nil && cl.turn.passedAs != nil && cl.turn.passedAs != w {
			t.leave(cl)
			cl.turn.place = t.line.PushFront(cl)
		}
		w = w.next
	}
}

// enqueue sends a pending claim that has taken from the throttle, and gives that
// back. It unlocks the mutex meanwhile.
func (cl *claim) enqueue(ctx context.Context) (seq int64, granted bool, err error) {
	e, spec := cl.queue.engine, cl.Claim
	t := &e.enqueues
	f := flight{among: t.inFlight + t.owed, budget: cl.queue.waiterOf(cl).budget}
	cl.unsent = false

	e.mu.Unlock()
	f.sent = time.Now()
	seq, granted, err = cl.session.Enqueue(ctx, spec)
	took := max(time.Since(f.sent), 1)
	e.mu.Lock()

	// Silence says nothing about load. If one shard is down, a narrow window
	// would fill up with its requests and keep out those for the others.
	if isAnswer(err) {
		t.measure(f, took)
		t.adapt(f, took, e.enqueueTarget(f.budget, t.unloaded))
	}
	t.give()
	return seq, granted, err
}
