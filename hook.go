package dsync

import "context"

// A Hook is told what a client does, for metrics and traces; package dsyncotel
// makes one for OpenTelemetry. Any field may be nil. The functions are called
// concurrently, on their callers' time, but never hold up renewal.
type Hook struct {
	// Wait is called when a caller starts to wait for a lease or a slot, and done
	// with the outcome.
	Wait func(ctx context.Context, op Operation) (done func(error))

	// Hold is called when a caller has got a lease. It returns ctx or a context
	// derived from it, whose values the work will see. ended is called once: with
	// nil on release, with [ErrLost] as soon as the lease is lost, or with
	// [ErrClosed] if Shutdown leaves it to expire.
	Hold func(ctx context.Context, op Operation, t Token) (_ context.Context, ended func(error))

	// RenewalFailed is called for each attempt to renew the session that fails.
	RenewalFailed func(error)
}

// An Operation says what is being waited for or held.
type Operation struct {
	Primitive string // its type's name in lower case, such as "mutex"
	Key       string
	Label     string // see [WithLabel]
	Shared    bool   // others may hold the key at the same time
}

func (t *target) operation(shared bool) Operation {
	return Operation{Primitive: t.primitive, Key: t.key, Label: t.label, Shared: shared}
}

func (t *target) observeWait(ctx context.Context, shared bool) (done func(error)) {
	if wait := t.client.hook.Wait; wait != nil {
		done = wait(ctx, t.operation(shared))
	}
	if done == nil {
		return func(error) {}
	}
	return done
}

// observe reports the wait for a lease, and its life, to the hook.
func (t *target) observe(ctx context.Context, s shape, acquire func() (*Lease, error)) (*Lease, error) {
	c, shared := t.client, s.limit > s.weight
	done := t.observeWait(ctx, shared)
	l, err := acquire()
	done(err)
	if err != nil || c.hook.Hold == nil {
		return l, err
	}
	ctx, ended := c.hook.Hold(ctx, t.operation(shared), l.token)
	c.mu.Lock()
	l.values, l.ended = ctx, ended
	outcome := l.lost
	if outcome == nil && c.life.Err() != nil {
		outcome = ErrClosed
	}
	report := func(error) {}
	if outcome != nil {
		report = l.takeEnded()
	}
	c.mu.Unlock()
	report(outcome)
	return l, nil
}

// takeEnded returns the hook's function the first time, and afterwards one that
// does nothing. The caller holds the client's mutex, but not to call it.
func (l *Lease) takeEnded() func(error) {
	ended := l.ended
	if l.ended = nil; ended == nil {
		return func(error) {}
	}
	return ended
}
