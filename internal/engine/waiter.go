package engine

import (
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// A waiter is a call's place in its client's queue for a key.
type waiter struct {
	Shape
	id         uint64
	prev, next *waiter
	lease      *Lease // the call's result, if it finishes with no error

	cancelled <-chan struct{} // closed when the caller's context ends
	deadline  time.Time       // of that context; zero if it has none
	budget    time.Duration   // how far off that was when the call began
	began, by time.Time       // of a limited wait; see Request.By

	logOutages bool
	withheld   bool
	limited    bool // it is a try, or has a longest wait
	impatient  bool // it is a try, or its longest wait is over
	finished   bool
	err        error        // why it failed, once finished
	trouble    error        // with errCancelled, why the store was not answering, if it was not
	done       tasks.Signal // it has finished
}

// append puts w at the tail of the queue.
func (q *queue) append(w *waiter) {
	q.engine.lastID++
	w.id, w.prev = q.engine.lastID, q.tail
	if q.tail == nil {
		q.head = w
	} else {
		q.tail.next = w
	}
	q.tail = w
	if w.Try {
		q.hurry(w)
	}
}

// hurry makes w fail as soon as it is known to be behind a conflicting claim.
func (q *queue) hurry(w *waiter) {
	w.impatient = true
	q.impatient++
}

// finish takes w out of the queue, and wakes its caller with the result.
func (q *queue) finish(w *waiter, err error) {
	if w.prev == nil {
		q.head = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		q.tail = w.prev
	} else {
		w.next.prev = w.prev
	}
	if w.impatient {
		q.impatient--
	}
	if err != nil {
		w.lease.Unlist()
	}
	w.prev, w.next, w.finished, w.err = nil, nil, true, err
	w.done.Fire()
}

// claimOf returns the pending claim that stands for w, or nil.
func (q *queue) claimOf(w *waiter) *claim {
	owner := q.head
	for _, cl := range q.pending {
		if owner == w {
			return cl
		}
		owner = owner.next
	}
	return nil
}

// waiterOf returns the waiter that cl stands for, or nil if cl is not pending.
func (q *queue) waiterOf(cl *claim) *waiter {
	w := q.head
	for _, other := range q.pending {
		if other == cl {
			return w
		}
		w = w.next
	}
	return nil
}

// fail finishes w with an error. Its claim leaves too, so that a later waiter
// does not inherit a place ahead of other clients.
func (q *queue) fail(w *waiter, err error) {
	if cl := q.claimOf(w); cl != nil {
		cl.become(leaving)
	}
	q.finish(w, err)
}

// keptOut reports whether w is known to be behind a conflicting claim. stalled
// says whether any of the client's claims is. A claim that has had no answer yet
// may have reached the store before that one.
func (q *queue) keptOut(w *waiter, stalled bool) bool {
	cl := q.claimOf(w)
	return q.heldAgainst(w.Shape) || stalled && (cl == nil || cl.state == waiting)
}

// busyError returns the error for an impatient waiter that is kept out. One that
// has waited also learns whether the store was answering.
func (q *queue) busyError(w *waiter) error {
	if w.Try {
		return KeyError(ErrBusy, q.key, nil)
	}
	return WaitError(q.key, ErrBusy, q.trouble())
}

// failImpatient fails the waiters that are kept out and will not wait. Unless the
// key is busy for everyone, it looks only at those at the head.
func (q *queue) failImpatient() {
	stalled := q.has(waiting)
	for w, left := q.head, q.impatient; left > 0 && (w == q.head || stalled || q.heldAgainst(Shared)); {
		behind := w.next
		if w.impatient {
			if left--; q.keptOut(w, stalled) {
				q.fail(w, q.busyError(w))
			}
		}
		w = behind
	}
}

// failAll fails every waiter of the client.
func (e *Engine) failAll(why func(key string) error) {
	for key, q := range e.queues {
		for q.head != nil {
			q.fail(q.head, why(key))
		}
		q.closeIfIdle()
	}
}
