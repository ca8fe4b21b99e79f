package engine

import (
	"context"
	"errors"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A Shape is all that the store is told about what a waiter wants.
type Shape struct {
	Weight, Limit int64
	Value         string
	Candidate     bool
	Member        bool
	Try           bool
}

// The shapes of a writer and a reader.
var (
	Exclusive = Shape{Weight: 1, Limit: 1}
	Shared    = Shape{Weight: 1, Limit: backend.Unlimited}
)

// AsTry returns s for a call that does not wait for a holder.
func (s Shape) AsTry() Shape {
	s.Try = true
	return s
}

// Shared reports whether others may hold the key beside a claim of shape s.
func (s Shape) Shared() bool { return s.Limit > s.Weight }

// A Request describes one call of a primitive.
type Request struct {
	Shape
	Primitive, Key, Label string

	// By is when the call stops waiting for others. Zero means never.
	By time.Time

	// MaxHold is how long the caller may keep the lease. Zero means for ever.
	MaxHold time.Duration

	// Began is set by a call that can acquire more than once, or wait for something
	// else first. Zero means now.
	Began time.Time

	// Withheld says that the caller has more to wait for once it is granted. It is
	// listed as waiting until [Lease.Deliver].
	Withheld bool

	logOutages bool // the caller will never see an error
}

// errCancelled stands for the error of a waiter's context, which cannot be
// asked for while the mutex is held.
var errCancelled = errors.New("cancelled")

// Acquire waits for a lease, and reports the wait and the lease to the hook.
func (e *Engine) Acquire(ctx context.Context, r Request) (*Lease, error) {
	if e.Hook.Wait == nil && e.Hook.Hold == nil {
		l, err := e.AcquireUnreported(ctx, r)
		if err == nil {
			l.LimitHold(r.MaxHold)
		}
		return l, err
	}
	return e.Report(ctx, r, func() (*Lease, error) { return e.AcquireUnreported(ctx, r) })
}

// AcquireUnreported is the one way to a lease, for every primitive. It ignores r.MaxHold.
func (e *Engine) AcquireUnreported(ctx context.Context, r Request) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, WaitError(r.Key, err, nil)
	}
	l := e.NewLease()
	l.engine, l.Entry, l.values = e, r.Entry(), ctx
	w := &l.waiter
	*w = waiter{Shape: r.Shape, lease: l, cancelled: ctx.Done(), by: r.By, logOutages: r.logOutages, withheld: r.Withheld}
	if deadline, ok := ctx.Deadline(); ok {
		w.deadline, w.budget = deadline, time.Until(deadline)
	}
	if r.Try || !r.By.IsZero() {
		w.limited, w.began = true, time.Now()
	}

	switch err := e.wait(w); {
	case err == nil:
		return l, nil
	case errors.Is(err, errCancelled):
		return nil, WaitError(r.Key, ctx.Err(), w.trouble)
	default:
		return nil, err
	}
}

// wait queues w until it has finished. It takes the mutex itself.
func (e *Engine) wait(w *waiter) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	q, err := e.join(w)
	if err != nil {
		return err
	}
	if q.canSendInline(w) && e.enqueues.tryTake() {
		q.enqueueInline(w)
	} else {
		q.advance()
	}
	q.awaitFinish(w, nil)
	if w.err == nil && !w.withheld {
		w.lease.deliver(time.Now())
	}
	return w.err
}

// awaitFinish unlocks the mutex until w has finished or stop is closed. It fails w
// if the caller gives up, or its time runs out.
func (q *queue) awaitFinish(w *waiter, stop <-chan struct{}) {
	e := q.engine
	for stopped := false; !stopped; {
		timeout := q.checkTime(w)
		if w.finished {
			return
		}
		done, gaveUp := w.done.Wait(), false
		e.mu.Unlock()
		select {
		case <-done:
		case <-timeout:
		case <-w.cancelled:
			gaveUp = true
		case <-stop:
			stopped = true
		}
		e.mu.Lock()
		if gaveUp && !w.finished { // a grant that came at the same time wins
			w.trouble = q.trouble()
			q.fail(w, errCancelled)
			q.advance()
		}
	}
}

// join puts w in the queue for its key, unless the answer is known already.
func (e *Engine) join(w *waiter) (*queue, error) {
	key := w.lease.key
	if e.closing.Err() != nil {
		return nil, KeyError(ErrClosed, key, nil)
	}
	if e.renewErr != nil && backend.IsPermanent(e.renewErr) && !e.usable() {
		return nil, StoreError(key, e.renewErr)
	}
	q := e.queue(key)
	if w.Try && q.keptOut(w, q.has(waiting)) {
		return nil, KeyError(ErrBusy, key, nil)
	}
	q.append(w)
	e.roster.Add(&w.lease.Entry)
	return q, nil
}

// checkTime fails w if its time is up. Otherwise it returns a channel that says
// when to check again, or nil if w has no time limit.
//
// When its longest wait is over, a waiter behaves like a try: it waits for the
// store's answer, but not for a holder. A free key is thus granted however
// short the wait is.
func (q *queue) checkTime(w *waiter) <-chan time.Time {
	if w.finished || !w.limited {
		return nil
	}
	if !w.impatient {
		if left := time.Until(w.by); left > 0 {
			return time.After(left)
		}
		q.hurry(w)
	}
	patience, began := AnswerTimeout, w.began
	if !w.Try {
		if patience = q.engine.Patience(); q.trouble() == nil {
			began = later(began, w.by) // its claim may have been sent only just now
		}
	}
	switch left := patience - time.Since(q.engine.SilentSince(later(began, q.progress()))); {
	case q.keptOut(w, q.has(waiting)):
		q.fail(w, q.busyError(w))
	case left > 0:
		return time.After(left)
	case w.Try:
		q.fail(w, KeyError(ErrUnavailable, q.key, OrNoAnswer(q.trouble())))
	default:
		q.fail(w, WaitError(q.key, ErrBusy, OrNoAnswer(q.trouble())))
	}
	q.advance()
	return nil
}
