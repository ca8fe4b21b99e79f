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
	e.watchInline(w, inlineCall{q, ctx, cancel, time.Now()})
	cl := q.claimFor(w.Shape)
	cl.pursued = true
	cl.answered(cl.enqueue(ctx))
	cl.pursued = false
	delete(e.inlines.calls, w)
	cancel()
	if cl.state.pending() {
		cl.pursue()
	} else if cl.state == leaving {
		e.spawn(cl.remove)
	}
}

// An inlineCall is a request that runs on its caller's goroutine.
type inlineCall struct {
	queue  *queue
	ctx    context.Context // of the request; it ends when that has returned
	cancel context.CancelFunc
	began  time.Time
}

// inlineCalls are the calls that nobody stands in for yet. They share a timer, because
// starting one wakes a thread, which would cost a fast call a tenth of its time.
type inlineCalls struct {
	calls map[*waiter]inlineCall
	timer *time.Timer // nil unless it is running
}

func (e *Engine) watchInline(w *waiter, c inlineCall) {
	e.inlines.calls[w] = c
	if e.inlines.timer == nil {
		e.inlines.timer = time.AfterFunc(inlineGrace, e.relieveSlowCalls)
	}
}

// relieveSlowCalls starts a stand-in for each call that has run for inlineGrace. It
// runs again when the next call may have.
func (e *Engine) relieveSlowCalls() {
	e.mu.Lock()
	defer e.mu.Unlock()
	next := inlineGrace
	for w, c := range e.inlines.calls {
		if left := inlineGrace - time.Since(c.began); left > 0 {
			next = min(next, left)
			continue
		}
		delete(e.inlines.calls, w)
		e.enqueues.noteSlow()
		e.spawn(func() {
			defer c.cancel()
			e.mu.Lock()
			defer e.mu.Unlock()
			c.queue.awaitFinish(w, c.ctx.Done())
		})
	}
	if e.inlines.timer = nil; len(e.inlines.calls) > 0 {
		e.inlines.timer = time.AfterFunc(next, e.relieveSlowCalls)
	}
}
