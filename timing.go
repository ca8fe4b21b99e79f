package dsync

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

const (
	// openTimeout bounds connecting, which may include creating tables.
	openTimeout = 10 * time.Second

	// answerTimeout is how long a call that does not wait for a holder waits
	// for the store.
	answerTimeout = 1500 * time.Millisecond

	// A request unanswered for this long counts as a sign of an outage, when a
	// wait ends for another reason. Renewals can be large, and get longer.
	slowRequest = 25 * time.Millisecond
	slowRenewal = 250 * time.Millisecond

	// renewalCost is the time that each claim adds to an attempt to renew, up to as
	// much again, for a store that renews claim by claim.
	renewalCost = 30 * time.Microsecond

	// maxInFlight bounds the enqueues, and the background removals, that one
	// client has under way. A burst then queues up before its time limits start
	// to run, instead of timing out together and being sent again.
	maxInFlight = 256
)

// The life of a lease, as fractions of the TTL from the sending of the last
// renewal that succeeded:
//
//	1/4    the next renewal is sent, and retried, each attempt getting 1/5
//	7/12   an outage of TTL/3 is over at the latest; an attempt starts by 13/20
//	4/5    the holder is told that the lease is lost
//	9/10   the promised lead begins; the tenth before it absorbs late timers and drift
//	1      the store may grant the key to someone else
func renewalPeriod(ttl time.Duration) time.Duration  { return ttl / 4 }
func renewalTimeout(ttl time.Duration) time.Duration { return ttl / 5 }
func lossLead(ttl time.Duration) time.Duration       { return ttl / 5 }

// leastLead keeps the lead above a tenth of the whole TTL on a store that reports
// only the time that is left. Any more would come out of the outage ridden out.
func leastLead(ttl time.Duration) time.Duration { return ttl / 7 }

// attempt returns the context for one request made in the background.
func (c *Client) attempt() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.life, max(answerTimeout, c.ttl/4))
}

// A backoff spaces out the attempts at one request.
type backoff struct {
	next, most time.Duration
}

func newBackoff(ttl time.Duration) backoff {
	return backoff{next: 5 * time.Millisecond, most: min(ttl/20, 500*time.Millisecond)}
}

// wait sleeps, and reports whether ctx is still live.
func (b *backoff) wait(ctx context.Context) bool {
	d := b.next/2 + rand.N(b.next/2+1)
	b.next = min(2*b.next, b.most)
	return tasks.Sleep(ctx, d)
}

// patience hands out contexts that end in answerTimeout or a little more.
// Calls that start at about the same time share one, which spares each acquire
// and release a timer and its allocations.
type patience struct {
	parent  context.Context
	current atomic.Pointer[sharedTimeout]
}

type sharedTimeout struct {
	ctx    context.Context
	cancel context.CancelFunc // never needed: the timeout or the parent ends ctx
	stale  time.Time          // when it has too little time left to hand out
}

func (p *patience) context() context.Context {
	const shared = answerTimeout / 8
	s := p.current.Load()
	if s == nil || time.Until(s.stale) < 0 {
		s = &sharedTimeout{stale: time.Now().Add(shared)}
		s.ctx, s.cancel = context.WithTimeout(p.parent, shared+answerTimeout)
		p.current.Store(s)
	}
	return s.ctx
}
