package dsync

import (
	"context"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

var (
	exclusive = shape{weight: 1, limit: 1}
	shared    = shape{weight: 1, limit: backend.Unlimited}
)

// acquire is obtain for a caller: checked, and reported to the hook.
func (t *target) acquire(ctx context.Context, s shape) (*Lease, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	if h := &t.client.hook; h.Wait == nil && h.Hold == nil {
		return t.obtain(ctx, s)
	}
	return t.observe(ctx, s, func() (*Lease, error) { return t.obtain(ctx, s) })
}

// obtain is the one way to a lease, for every primitive.
func (t *target) obtain(ctx context.Context, s shape) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, waitError(t.key, err, nil)
	}
	c := t.client
	var unanswered <-chan struct{}
	var overdue <-chan time.Time
	if s.try || t.impatient && t.maxWait <= 0 {
		s.try, unanswered = true, c.patience.context().Done()
	} else if t.impatient {
		overdue = time.After(t.maxWait)
	}
	w := &waiter{shape: s, logOutages: t.logOutages, lease: Lease{client: c, key: t.key, label: t.label, values: ctx}}

	c.mu.Lock()
	defer c.mu.Unlock()
	q, err := c.join(w)
	if err != nil {
		return nil, err
	}
	if ctx.Done() != nil || overdue != nil || !q.enqueueInline(w) {
		q.advance()
	}

	if !w.finished {
		done := w.done.wait()
		c.mu.Unlock()
		var reason error
		select {
		case <-done:
		case <-ctx.Done():
			reason = ctx.Err()
		case <-overdue:
			reason = ErrBusy
		case <-unanswered:
		}
		c.mu.Lock()
		if !w.finished { // a grant that raced with giving up wins, so nothing needs undoing
			q.dismiss(w, q.gaveUp(reason))
			q.advance()
		}
	}
	if w.err != nil {
		return nil, w.err
	}
	return &w.lease, nil
}

// join puts w in the queue for its key, unless the answer is known already.
// The caller holds c.mu.
func (c *Client) join(w *waiter) (*queue, error) {
	key := w.lease.key
	if c.closing.Err() != nil {
		return nil, keyError(ErrClosed, key, nil)
	}
	if c.trouble != nil && backend.IsPermanent(c.trouble) && !c.usable() {
		return nil, storeError(key, c.trouble)
	}
	q := c.queue(key)
	if w.try && (q.heldAgainst(w.shape) || q.stalled()) {
		return nil, keyError(ErrBusy, key, nil)
	}
	q.link(w)
	return q, nil
}

// enqueueInline makes the first request for w on the caller's goroutine, if
// nobody else in the client has an interest in the key, and reports whether it
// did. That saves two goroutine switches, but only suits a caller that cannot
// give up meanwhile. It lets go of the client's mutex while the request runs.
func (q *queue) enqueueInline(w *waiter) bool {
	c := q.client
	if q.head != w || q.claims > 0 || !c.usable() || !c.enqueues.tryTake() {
		return false
	}
	cl := q.addPending(w.shape)
	cl.pursued = true
	spec := cl.Claim

	c.mu.Unlock()
	seq, granted, err := cl.session.Enqueue(c.patience.context(), spec)
	c.enqueues.give()
	c.mu.Lock()

	cl.answered(seq, granted, err)
	cl.pursued = false
	if cl.state < held {
		cl.pursue()
	} else if cl.state == leaving {
		c.spawn(cl.remove)
	}
	return true
}

// gaveUp returns the error for a waiter that stopped waiting for the given
// reason, which is nil if it was that the store gave no answer.
func (q *queue) gaveUp(reason error) error {
	c := q.client
	var trouble error
	switch {
	case c.trouble != nil:
		trouble = c.trouble
	case q.trouble != nil && (!q.stalled() || time.Since(q.troubled) < time.Second): // a Wait that works again says nothing
		trouble = q.trouble
	case reason == nil, !c.usable() && time.Since(c.renewing) > slowRequest,
		!c.renewing.IsZero() && time.Since(c.renewing) > slowRenewal,
		slices.ContainsFunc(q.pending, func(cl *claim) bool {
			return cl.state == enqueuing && time.Since(cl.since) > slowRequest
		}):
		trouble = errNoAnswer
	}
	if reason == nil {
		return keyError(ErrUnavailable, q.key, trouble)
	}
	return waitError(q.key, reason, trouble)
}
