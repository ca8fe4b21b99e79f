package dsync

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/group"
)

// An Election chooses one leader among the candidates for a key: the one that
// has waited longest, unless [WithPriority] says otherwise. Anyone can see who
// leads, and the value that it gave.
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
	if err := cmp.Or(e.check(), checkValue(e.key, value)); err != nil {
		return nil, err
	}
	shape := engine.Shape{Weight: 1, Limit: 1, Value: value, Candidate: true}
	if !e.ranked {
		return e.acquire(ctx, shape)
	}
	l, err := group.Campaign(ctx, e.client.engine, e.request(shape), e.priority)
	return public(l), err
}

// Run campaigns, and calls fn while leading. fn's context ends with ctx or the
// lease, but Run does not resign until fn returns or panics.
//
// If the lease was lost or preempted, Run waits for fn and campaigns again.
// Otherwise it resigns and returns fn's result.
func (e *Election) Run(ctx context.Context, value string, fn func(context.Context, *Lease) error) error {
	for {
		l, err := e.Campaign(ctx, value)
		if err != nil {
			return err
		}
		if result, fate := l.run(fn); !errors.Is(fate, ErrLost) && !errors.Is(l.Err(), ErrPreempted) {
			return result
		}
	}
}

// Leader asks the store who leads, and returns [ErrNoLeader] if nobody does.
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	if err := e.check(); err != nil {
		return Leader{}, err
	}
	head, err := e.client.engine.Head(ctx, e.key)
	if err != nil {
		return Leader{}, err
	}
	if head == (backend.Entry{}) {
		return Leader{}, engine.KeyError(ErrNoLeader, e.key, nil)
	}
	return Leader{Value: head.Value, Owner: head.Owner, Token: Token(engine.Token(head.Seq, 0))}, nil
}

// Observe yields who leads now, and then each change. It yields the zero Leader
// while nobody leads. A slow reader gets the latest state, and may miss others.
//
// If the store stops answering, Observe yields [ErrUnavailable] once, and later
// goes on with the current state. It ends when ctx ends, when the client shuts
// down, or after it has yielded an error that a retry cannot fix.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leader, error] {
	if err := e.check(); err != nil {
		return func(yield func(Leader, error) bool) { yield(Leader{}, err) }
	}
	return engine.Observe(ctx, e.client.engine, e.key, e.client.engine.ObservePeriod(), func() (Leader, error) {
		leader, err := e.Leader(ctx)
		if errors.Is(err, ErrNoLeader) {
			err = nil
		}
		return leader, err
	}, func(a, b Leader) bool { return a == b })
}
