package dsync

import (
	"context"

	"github.com/dsync-go/dsync/internal/engine"
)

// A Lease is the right to a key, or to a share of it, until it is released or
// lost. The client renews it. It is safe for concurrent use, and any goroutine
// may release it.
type Lease struct{ lease engine.Lease }

// Key returns the key that l is a lease on.
func (l *Lease) Key() string { return l.lease.Key() }

// Token returns l's fencing token.
func (l *Lease) Token() Token { return Token(l.lease.Token()) }

// Context returns a context that ends when l is lost or released, or when its
// client begins to shut down. [context.Cause] then matches [ErrLost],
// [ErrReleased] or [ErrClosed]. For a leader or a shard it also ends, with
// [ErrPreempted], when another is to take over. The context has the values of the one that l was
// acquired with, but does not end with that one.
func (l *Lease) Context() context.Context { return l.lease.Context() }

// Err returns nil while l is held, and afterwards the reason why it ended. It
// reads the clock itself, so it is right even just after the process was paused,
// before any timer has fired. If l is preempted and then lost, the error matches
// both [ErrPreempted] and [ErrLost].
func (l *Lease) Err() error { return l.lease.Err() }

// Release gives l up. It takes no context, so a cancelled request still unlocks.
// When it returns nil, the key is free or has been handed on.
//
// If the store does not answer within two seconds, Release returns
// [ErrUnavailable] and finishes in the background. It returns [ErrLost] if l had
// been lost, and [ErrClosed] if the client has shut down and left l to expire. A
// second call does nothing, and returns [ErrReleased].
func (l *Lease) Release() error { return l.lease.Release() }

// SetValue changes the value of a leader or of a group's member, such as its address.
// The lease keeps its token, and observers never see the leader or member missing.
// value is at most 4 KiB. On any other lease, SetValue returns [ErrInvalid].
//
// It returns [ErrLost] or [ErrReleased] if l is no longer held, and [ErrUnavailable] if
// the store does not answer within two seconds. After ErrUnavailable or the end of ctx,
// the value may still change, but never after a later SetValue has succeeded. On
// Redlock it returns [errors.ErrUnsupported].
func (l *Lease) SetValue(ctx context.Context, value string) error {
	if err := checkValue(l.Key(), value); err != nil {
		return err
	}
	return l.lease.SetValue(ctx, value)
}

// run calls fn and then releases l. fate is an error if l did not last until then.
func (l *Lease) run(fn func(context.Context, *Lease) error) (result, fate error) {
	return l.lease.Run(func(ctx context.Context) error { return fn(ctx, l) })
}

func newLease() *engine.Lease {
	l := new(Lease)
	l.lease.Handle = l
	return &l.lease
}

// public returns the Lease that contains l, or nil if l is nil.
func public(l *engine.Lease) *Lease {
	if l == nil {
		return nil
	}
	return l.Handle.(*Lease)
}
