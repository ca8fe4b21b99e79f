package dsync

import (
	"context"
	"errors"
)

// do runs fn under a lease of shape s.
func (t *target) do(ctx context.Context, s shape, fn func(context.Context, *Lease) error) error {
	l, err := t.acquire(ctx, s)
	if err != nil {
		return err
	}
	return joinErrors(l.run(fn))
}

// run calls fn, with a context that ends with the acquire's or with l, and
// releases l even on a panic. fate is not nil if l did not protect fn to the end.
func (l *Lease) run(fn func(context.Context, *Lease) error) (result, fate error) {
	ctx, cancel := context.WithCancelCause(l.values)
	l.bind(cancel)
	defer func() { fate = l.finish() }()
	return fn(ctx, l), nil
}

// bind has the end of l call stop.
func (l *Lease) bind(stop context.CancelCauseFunc) {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	if l.stopWork = stop; l.cause != nil {
		stop(l.cause)
	}
}

// finish releases l, and returns an error if it had not lasted until now.
func (l *Lease) finish() error {
	err := l.Release()
	if lost := l.fate(); lost != nil || !errors.Is(err, ErrClosed) {
		return lost
	}
	return err
}

// fate returns nil unless l has been lost.
func (l *Lease) fate() error {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	l.checkDeadline()
	return l.lost
}
