package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
)

// A Lease is one caller's use of a held claim. The public type of the same name
// has the contracts of its methods.
type Lease struct {
	// Handle is the public lease that contains this one.
	Handle interface{ Key() string }

	engine *Engine
	Entry  // its key, label, token and claim do not change once it is granted

	// The engine's mutex guards the rest.
	waiter   waiter
	values   context.Context // the acquire's, or what the hook made of that
	ctx      context.Context // made on first use
	cancel   context.CancelCauseFunc
	work     work        // see Bind
	ended    func(error) // the hook's, until it is called
	cause    error       // why it ended; nil while it is held
	lost     error       // set if it was lost, even after Shutdown ended it
	released bool

	limit     *holdLimit      // nil without one
	companion <-chan struct{} // see ReleaseWith
}

// Key returns the key that l is a lease on.
func (l *Lease) Key() string { return l.key }

// Token returns l's fencing token.
func (l *Lease) Token() int64 { return l.token }

// Session returns the session that l belongs to.
func (l *Lease) Session() *Session { return l.claim.session }

// Context returns a context that ends with l.
func (l *Lease) Context() context.Context {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.checkDeadline(time.Now())
	if l.ctx == nil {
		// Neither making this context nor ending it calls a method of l.values.
		l.ctx, l.cancel = context.WithCancelCause(context.WithoutCancel(l.values))
		if l.cause != nil {
			l.cancel(l.cause)
		}
	}
	return l.ctx
}

// Err returns why l has ended, or nil. A preempted lease is still held, so it also reports a later loss.
func (l *Lease) Err() error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.checkDeadline(time.Now())
	if l.lost != nil && errors.Is(l.cause, ErrPreempted) {
		return fmt.Errorf("%w%.0w", l.lost, l.cause)
	}
	return l.cause
}

// Deliver is Err for a lease that was withheld. If l has not ended, it is listed
// as held from now on.
func (l *Lease) Deliver() error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	now := time.Now()
	if l.checkDeadline(now); l.cause == nil {
		l.deliver(now)
	}
	return l.cause
}

// SetContext makes l behave as if it had been acquired with ctx. Call it before the
// caller gets l.
func (l *Lease) SetContext(ctx context.Context) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.values = ctx
}

// deliver records that the caller has got l. That can be well after the grant, if
// the caller was sending a request itself.
func (l *Lease) deliver(now time.Time) {
	if l.held, l.since = true, now; l.lost != nil {
		l.Unlist()
	}
}

// Status returns whether l has been released, and an error if it was lost. A
// lease that Shutdown has ended is still held until one of these happens.
func (l *Lease) Status() (released bool, lost error) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.checkDeadline(time.Now())
	return l.released, l.lost
}

// Release hands l's claim to the next local waiter, or else removes it.
func (l *Lease) Release() error {
	e := l.engine
	e.mu.Lock()
	if l.released {
		e.mu.Unlock()
		return KeyError(ErrReleased, l.key, nil)
	}
	err := l.release(time.Now())
	ended, companion := l.takeEnded(), l.companion
	e.mu.Unlock()
	if companion != nil {
		<-companion
	}
	if ended != nil {
		e.Guard(func() { ended(nil) })
	}
	return err
}

// ReleaseWith makes Release wait until done is closed, which must happen within
// AnswerTimeout of the end of l's context. It is for a claim that goes along with l.
func (l *Lease) ReleaseWith(done <-chan struct{}) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.companion = done
}

// Preempt ends l's contexts with ErrPreempted. l is still renewed until it is released.
func (l *Lease) Preempt() {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.checkDeadline(time.Now())
	l.end(KeyError(ErrPreempted, l.key, nil))
}

// release unlocks the mutex while it waits for the store.
func (l *Lease) release(now time.Time) error {
	e, cl, q := l.engine, l.claim, l.claim.queue
	l.checkDeadline(now)
	l.released = true
	l.limit.stop()
	l.Unlist()
	l.end(ErrReleased)
	if cl.state == held && q.handOff(cl, now) {
		return nil
	}
	var leftovers []*claim
	if q.head == nil {
		leftovers = q.leftovers() // the key is not free while they are in the store
	}

	var err error
	if until := cl.until; cl.state == held || cl.state == lost {
		switch err = cl.release(); {
		case err == nil:
		case isGone(err):
			// If its deadline has passed since Release was called, it just expired.
			if err = nil; l.lost == nil && time.Until(until) > 0 {
				l.lose(errVanished)
			}
		case !backend.IsPermanent(err):
			leftovers = append(leftovers, cl)
		}
	}
	if len(leftovers) > 0 && !backend.IsPermanent(err) {
		ctx, cancel := e.untilSilent(e.life, now, AnswerTimeout)
		defer cancel()
		err = e.awaitRemoval(ctx, leftovers)
	}

	switch {
	case l.lost != nil || err == nil:
		return l.lost
	case e.life.Err() != nil:
		return KeyError(ErrClosed, l.key, nil)
	case backend.IsPermanent(err):
		return StoreError(l.key, err)
	}
	return KeyError(ErrUnavailable, l.key, OrNoAnswer(e.trouble()))
}

// checkDeadline does not rely on the alarm, which is late after the process was
// paused.
func (l *Lease) checkDeadline(now time.Time) {
	if cl := l.claim; !l.released && cl.state == held && !now.Before(cl.until) {
		cl.lose(errNotRenewed)
	}
	l.checkHold(now)
}

// end ends l's contexts, the first time that it is called.
func (l *Lease) end(cause error) {
	if l.cause != nil {
		return
	}
	l.cause = cause
	if l.cancel != nil {
		l.cancel(cause)
	}
	l.stopWork()
}

// lose tells the holder, the log and the hooks that l is lost.
func (l *Lease) lose(why error) {
	e, err := l.engine, KeyError(ErrLost, l.key, why)
	if errors.Is(why, ErrMaxHold) {
		err = fmt.Errorf("%w%.0w", err, why)
	}
	l.lost = err
	if l.held { // otherwise its caller still waits, and will release it
		l.Unlist()
	}
	l.end(err)
	if l.primitive == "" { // dsync made it for itself
		return
	}
	e.log(zap.ErrorLevel, "dsync: lease lost", zap.String("key", l.key), zap.String("label", l.label),
		zap.String("token", FormatToken(l.token)), zap.Error(why), zap.NamedError("renewal", e.renewErr))
	l.reportEnd(err)
	if e.OnLost != nil {
		// A panic here is not recovered. For a holder that used Lock, it may be
		// the one way to stop work that is no longer protected.
		go e.OnLost(l, err)
	}
}
