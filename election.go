package dsync

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// An Election chooses one leader among the candidates for a key: the one that
// has waited longest. Anyone can see who leads, and the value that it gave.
//
// An Election must be made by [NewElection], and is safe for concurrent use.
type Election struct{ target }

// A Leader is the holder of an election. The zero Leader means that nobody
// leads.
type Leader struct {
	Value string // what it campaigned with, such as its address
	Owner string // see [WithOwner]
	Token Token
}

// NewElection returns the Election for key. It does no I/O and there is
// nothing to close.
func NewElection(c *Client, key string, opts ...Option) *Election {
	e := new(Election)
	e.init(c, "election", key, opts)
	return e
}

// Campaign waits until the caller leads, as [Mutex.Acquire] does. Releasing
// the lease resigns. value is at most 4 KiB.
func (e *Election) Campaign(ctx context.Context, value string) (*Lease, error) {
	if len(value) > maxValue {
		return nil, fmt.Errorf("%w: key %.40q: the value has %d bytes, and may have %d", ErrInvalid, e.key, len(value), maxValue)
	}
	return e.acquire(ctx, shape{weight: 1, limit: 1, value: value, candidate: true})
}

// Run campaigns, and calls fn while leading. fn's context ends with ctx or the
// lease, but Run does not resign until fn returns or panics.
//
// If the lease was lost, Run waits for fn and campaigns again. Otherwise it
// resigns and returns fn's result.
func (e *Election) Run(ctx context.Context, value string, fn func(context.Context, *Lease) error) error {
	for {
		l, err := e.Campaign(ctx, value)
		if err != nil {
			return err
		}
		if result, fate := l.run(fn); !errors.Is(fate, ErrLost) {
			return result
		}
	}
}

// Leader asks the store who leads, and returns [ErrNoLeader] if nobody does.
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	if err := e.check(); err != nil {
		return Leader{}, err
	}
	claims, err := e.client.Inspect(ctx, e.key)
	if err != nil {
		return Leader{}, err
	}
	if len(claims) == 0 || !claims[0].Held {
		return Leader{}, keyError(ErrNoLeader, e.key, nil)
	}
	return Leader{Value: claims[0].Value, Owner: claims[0].Owner, Token: claims[0].Token}, nil
}

// Observe yields who leads now, and then each change, with the zero Leader for
// a vacancy. A slow reader gets the latest state, not every one.
//
// It yields [ErrUnavailable] when it loses sight of the store, and carries on,
// with the current state once it can. It ends when ctx ends, when the client
// shuts down, or after yielding an error that trying again cannot mend.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		if err := e.check(); err != nil {
			yield(Leader{}, err)
			return
		}
		changed, stop := e.watch(ctx)
		defer stop()

		var last Leader
		var seen, blind bool
		for {
			leader, err := e.Leader(ctx)
			switch {
			case ctx.Err() != nil || errors.Is(err, ErrClosed):
				return
			case err == nil || errors.Is(err, ErrNoLeader):
				if (!seen || leader != last) && !yield(leader, nil) {
					return
				}
				last, seen, blind = leader, true, false
			case errors.Is(err, ErrUnavailable):
				if !blind && !yield(Leader{}, err) {
					return
				}
				seen, blind = false, true
				continue // Leader has waited already
			default:
				yield(Leader{}, err)
				return
			}
			select {
			case <-changed:
			case <-time.After(min(renewalPeriod(e.client.ttl), time.Second)): // neither expiry nor an outage need be announced
			case <-ctx.Done():
			case <-e.client.closing.Done():
			}
		}
	}
}

// watch signals on changed whenever the leader may have changed, until stop is
// called, ctx ends or the client shuts down.
func (e *Election) watch(ctx context.Context) (changed <-chan struct{}, stop func()) {
	c := e.client
	ctx, cancel := c.untilClosing(ctx)
	events := make(chan struct{}, 1)
	var running sync.WaitGroup
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Err() == nil {
		running.Add(1)
		c.spawn(func() {
			defer running.Done()
			for retry := newBackoff(c.ttl); ctx.Err() == nil; retry.wait(ctx) {
				if s, err := c.awaitSession(ctx); err == nil {
					_ = s.Watch(ctx, e.key, func() { tasks.Nudge(events) }) // the observer's own reads report outages
				}
			}
		})
	}
	return events, func() {
		cancel()
		running.Wait()
	}
}
