package engine

import (
	"context"
	"time"
)

// canSendInline reports whether w's caller should send its own claim. That saves two
// goroutine switches, which matter only when the store is near. Nobody else in the
// client may have an interest in the key, and w's deadline must outlast inlineGrace.
func (q *queue) canSendInline(w *waiter) bool {
	e := q.engine
	alone, hasTime := q.head == w && q.claims == 0, w.deadline.IsZero() || w.budget > inlineGrace
	return alone && hasTime && e.enqueues.isQuick() && e.usable()
}

// enqueueInline sends the first request for w on the caller's goroutine, and
// unlocks the mutex meanwhile. The caller has taken from e.enqueues.
//
// The caller cannot watch its context until the request returns. So if there is no
// answer within inlineGrace, another goroutine waits in its place.
func (q *queue) enqueueInline(w *waiter) {
	e := q.engine
	ctx, cancel := context.WithCancel(e.inlineContext())
	standIn := time.AfterFunc(inlineGrace, func() {
		defer cancel()
		e.mu.Lock()
		defer e.mu.Unlock()
		e.enqueues.noteSlow()
		q.awaitFinish(w, ctx.Done())
	})
	cl := q.claimFor(w.Shape)
	cl.pursued = true
	cl.answered(cl.enqueue(ctx))
	cl.pursued = false
	standIn.Stop()
	cancel()
	if cl.state.pending() {
		cl.pursue()
	} else if cl.state == leaving {
		e.spawn(cl.remove)
	}
}
