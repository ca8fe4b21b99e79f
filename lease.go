package dsync

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
)

// A Lease is a granted claim: the right to a key, or to a share of it, until
// it is released or lost. The client renews it. It is safe for concurrent use,
// and any goroutine may release it.
type Lease struct {
	client *Client
	key    string
	label  string
	token  Token
	claim  *claim
	values context.Context // the acquire's

	// The client's mutex guards the rest.
	ctx      context.Context // made on first use
	cancel   context.CancelCauseFunc
	stopWork context.CancelCauseFunc // ends the context of Do's function
	ended    func(error)             // the hook's, until it is called
	cause    error                   // why it ended; nil while held
	lost     error                   // set if it was lost, even after Shutdown ended it
	released bool
}

// Key returns the key that l is a lease on.
func (l *Lease) Key() string { return l.key }

// Token returns l's fencing token.
func (l *Lease) Token() Token { return l.token }

// Context returns a context that ends when l is lost or released, or its
// client begins to shut down; [context.Cause] then matches [ErrLost],
// [ErrReleased] or [ErrClosed]. It has the values of the context that l was
// acquired with, but not its cancellation.
func (l *Lease) Context() context.Context {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	l.checkDeadline()
	if l.ctx == nil {
		l.ctx, l.cancel = context.WithCancelCause(context.WithoutCancel(l.values))
		if l.cause != nil {
			l.cancel(l.cause)
		}
	}
	return l.ctx
}

// Err returns nil while l is held, and afterwards the cause of its context's
// end. It reads the clock itself, so it is right even just after the process
// was paused, before any timer has fired.
func (l *Lease) Err() error {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	l.checkDeadline()
	return l.cause
}

// Release gives l up. It takes no context, so that a cancelled request still
// unlocks. When it returns nil, the key is free or has been handed on.
//
// If the store does not answer within two seconds, Release returns
// [ErrUnavailable] and finishes in the background. It returns [ErrLost] if l
// had been lost, [ErrClosed] if the client has finished shutting down and left
// l to expire, and [ErrReleased], doing nothing, if it is called again.
func (l *Lease) Release() error {
	c, cl, q := l.client, l.claim, l.claim.queue
	c.mu.Lock()
	if l.released {
		c.mu.Unlock()
		return keyError(ErrReleased, l.key, nil)
	}
	l.checkDeadline()
	l.released = true
	l.end(ErrReleased)
	lost, until := l.lost, cl.until
	if l.ended != nil {
		defer func() {
			c.mu.Lock()
			ended := l.takeEnded()
			c.mu.Unlock()
			ended(nil)
		}()
	}
	if cl.state == held {
		if q.handOff(cl) {
			c.mu.Unlock()
			return nil
		}
		q.held--
	}
	ours := cl.state <= lingering
	if ours {
		cl.state = leaving
	}
	var leftovers []<-chan struct{}
	if q.head == nil {
		leftovers = q.departures() // the key is not free while they are in the store
	}
	c.mu.Unlock()

	ctx := c.patience.context()
	var err error
	if ours {
		if err = c.life.Err(); err == nil {
			err = cl.release(ctx)
		}
	}
	gone := errors.Is(err, backend.ErrGone) || errors.Is(err, backend.ErrExpired)
	if gone && time.Until(until) <= 0 {
		gone, err = false, nil // it was held when Release was called, and has run out since
	}
	if !awaitAll(ctx, leftovers) && err == nil {
		err = errNoAnswer
	}

	switch {
	case lost != nil || err == nil:
		return lost
	case gone:
		c.mu.Lock()
		defer c.mu.Unlock()
		l.lose(errVanished)
		return l.lost
	case c.life.Err() != nil:
		return keyError(ErrClosed, l.key, nil)
	case backend.IsPermanent(err):
		return storeError(l.key, err)
	}
	return keyError(ErrUnavailable, l.key, err)
}

// abandon releases leases that have protected nothing, and waits for that only
// until ctx ends.
func (c *Client) abandon(ctx context.Context, leases ...*Lease) {
	var released []<-chan struct{}
	c.mu.Lock()
	for _, l := range leases {
		if done := make(chan struct{}); c.life.Err() == nil {
			released = append(released, done)
			c.spawn(func() {
				defer close(done)
				_ = l.Release()
			})
		}
	}
	c.mu.Unlock()
	awaitAll(ctx, released)
}

// The methods below need the client's mutex held.

func (l *Lease) checkDeadline() {
	if cl := l.claim; !l.released && cl.state == held && time.Until(cl.until) <= 0 {
		cl.lose(errNotRenewed)
	}
}

func (l *Lease) end(cause error) {
	if l.cause != nil {
		return
	}
	l.cause = cause
	if l.cancel != nil {
		l.cancel(cause)
	}
	if l.stopWork != nil {
		l.stopWork(cause)
	}
}

func (l *Lease) lose(why error) {
	c, err := l.client, keyError(ErrLost, l.key, why)
	l.lost = err
	l.end(err)
	trouble := c.trouble
	c.spawn(func() {
		c.log.Error("dsync: lease lost", zap.String("key", l.key), zap.String("label", l.label),
			zap.Stringer("token", l.token), zap.Error(why), zap.NamedError("renewal", trouble))
	})
	if l.ended != nil {
		ended := l.takeEnded()
		c.spawn(func() { ended(err) })
	}
	if c.onLost != nil {
		go c.onLost(l, err) // not a task, so that it may call Close
	}
}
