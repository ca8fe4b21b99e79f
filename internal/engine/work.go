package engine

import (
	"context"
	"errors"
)

// A work is a context that is derived from the caller's, and ends with a lease.
type work struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Bind returns a context that ends with ctx or with any of the leases. Only the
// latest context of a lease ends with it. Call cancel when the work is over.
func Bind(ctx context.Context, leases ...*Lease) (_ context.Context, cancel context.CancelCauseFunc) {
	ctx, cancel = context.WithCancelCause(ctx)
	for _, l := range leases {
		l.bind(work{ctx, cancel})
	}
	return ctx, cancel
}

// Enclose returns a context that ends with ctx or with cancel. Ending a child of the
// caller's context calls that context's methods, which may block or panic. cancel calls
// none, so it suits dsync's own goroutines. Call done on the caller's goroutine.
func Enclose(ctx context.Context) (_ context.Context, cancel context.CancelCauseFunc, done context.CancelFunc) {
	ctx, done = context.WithCancel(ctx)
	ctx, cancel = context.WithCancelCause(ctx)
	return ctx, cancel, done
}

// bind takes the mutex itself.
func (l *Lease) bind(w work) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if l.work = w; l.cause != nil {
		l.stopWork()
	}
}

// stopWork ends the context that is bound to l.
//
// Cancelling a context first ends it and its children, and then calls methods of
// its parent, which are the caller's code. So a callback cancels it, and stopWork
// waits only for the first part.
func (l *Lease) stopWork() {
	if w, cause := l.work, l.cause; w.ctx != nil && w.ctx.Err() == nil {
		l.engine.callback(func() { w.cancel(cause) })
		<-w.ctx.Done()
		_ = context.Cause(w.ctx) // returns once the children have ended too
	}
}

// Run calls fn with a context that ends with the acquire's or with l. It releases
// l when fn returns or panics. fate is an error if l did not last until then.
func (l *Lease) Run(fn func(context.Context) error) (result, fate error) {
	defer func() { fate = l.finish() }()
	ctx, cancel := Bind(l.values, l)
	defer cancel(ErrReleased)
	return fn(ctx), nil
}

// finish releases l, and returns an error if it had not lasted until now. It
// is called without the mutex.
func (l *Lease) finish() error {
	err := l.Release()
	if errors.Is(err, ErrLost) || errors.Is(err, ErrClosed) {
		return err
	}
	if errors.Is(err, ErrReleased) { // by the work itself
		_, lost := l.Status()
		return lost
	}
	return nil
}

// ReleaseUnused releases leases that have protected nothing. It waits for that
// only until ctx ends.
func (e *Engine) ReleaseUnused(ctx context.Context, leases ...*Lease) {
	released := make(chan struct{}, len(leases))
	for _, l := range leases {
		e.callback(func() { // Release calls the hook
			_ = l.Release()
			released <- struct{}{}
		})
	}
	for range leases {
		select {
		case <-released:
		case <-ctx.Done():
			return
		}
	}
}
