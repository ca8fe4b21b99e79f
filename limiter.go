package dsync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/rate"
)

// A Limiter is a token bucket that all processes share. Its [Rate] sets the numbers:
// it starts with Burst tokens, and refills at N tokens every Per, up to Burst. The
// store soon forgets an idle Limiter, so each tenant can have its own.
//
// Over any span T, a Limiter grants at most Burst + N*T/Per tokens, apart from those
// that Adjust and Reset give. A token counts at the moment when the store grants it.
// On etcd and ZooKeeper it uses the clients' clocks, and is off by as much as they
// differ. Some replies take longer than others, so callers can start closer together
// than the rate says.
//
// The rate of a key may change, as in a rolling deploy. The tokens that were spent
// carry over as a count, and each caller refills them at its own rate.
//
// A Limiter must be made by [NewLimiter], and is safe for concurrent use.
type Limiter struct {
	target
	rate Rate
	also *spending // nil unless Spending made this copy
}

// A spending is one limiter that Spending has joined to another.
type spending struct {
	other *Limiter
	n     int
	next  *spending // those that were joined earlier
}

// NewLimiter returns the Limiter for key. It does no I/O and there is nothing to
// close.
func NewLimiter(c *Client, key string, r Rate, opts ...Option) *Limiter {
	l := &Limiter{rate: r}
	l.init(c, "limiter", key, opts)
	return l
}

// Rate returns the rate that l was made with.
func (l *Limiter) Rate() Rate { return l.rate }

// Wait is WaitN for one token.
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN blocks until it has spent n tokens. n must be from 1 to the rate's Burst, or
// the error is [ErrInvalid]. The callers of one client are served in order of arrival,
// and small requests never starve a large one. Two callers can change places if their
// requests to the store are in flight at the same time. On etcd, ZooKeeper and
// Kubernetes, a client takes some tokens in advance, and a caller that needs no more
// than those can also go first.
//
// WaitN retries through outages, as [Mutex.Acquire] does. With [WithMaxWait] it
// returns a [*RateError] as soon as it knows that the wait would be longer. A call
// that fails gives back the tokens that it had reserved, minus any number that later
// waiters have reserved since.
func (l *Limiter) WaitN(ctx context.Context, n int) error {
	_, err := l.spend(ctx, n, false)
	return err
}

// TryWait is TryWaitN for one token.
func (l *Limiter) TryWait(ctx context.Context) error {
	_, err := l.spend(ctx, 1, true)
	return err
}

// TryWaitN spends n tokens if they are there now. Otherwise it spends nothing and
// returns a [*RateError]. In both cases the status says what is left of l. It is
// zero if another limiter refused the call, and the store then gave no answer about l.
//
// For up to 100 ms after a refusal, the client may refuse further calls without asking
// the store. TryWaitN returns [ErrUnavailable] if the store gives no answer within two
// seconds, and may then have spent the tokens.
func (l *Limiter) TryWaitN(ctx context.Context, n int) (RateStatus, error) {
	return l.spend(ctx, n, true)
}

// Spending returns a copy of l whose every wait also spends n tokens of other, and the
// tokens of any limiter that Spending has added to other. A call gets all its tokens
// or none. The two limiters must be on the same client, and each limit needs a key of
// its own.
//
// The [WithMaxWait] of l bounds the whole call, and that of other bounds the wait for
// other's tokens. So a call can wait for a rate, but be refused at once by a daily
// quota that has WithMaxWait(0).
//
// Adjust, Pause, Status and Reset act on l alone.
func (l *Limiter) Spending(other *Limiter, n int) *Limiter {
	joined := *l
	joined.also = &spending{other, n, l.also}
	return &joined
}

// Adjust spends n tokens at once, or gives back -n if n is negative. Use it to settle
// an estimate when the real cost is known. It never waits: spending can leave the
// bucket in debt, and later callers then wait until it has refilled. Giving back never
// fills the bucket past Burst, and never shortens a pause.
//
// After [ErrUnavailable] the outcome is unknown. Adjust may then have spent twice,
// but it never gives back twice.
func (l *Limiter) Adjust(ctx context.Context, n int) error {
	if err := l.checkRate(); err != nil {
		return err
	}
	return l.client.rates.Adjust(ctx, l.limit(), n)
}

// Pause stops the whole fleet for d, for example when a provider has answered with
// Retry-After. From 100 ms after Pause returns, nobody is admitted, not even a
// caller that was already waiting. When d is up, the bucket starts empty: l's whole
// Burst counts as spent, also for callers whose Burst is smaller.
//
// Only Reset shortens a pause. With d <= 0, Pause does nothing.
func (l *Limiter) Pause(ctx context.Context, d time.Duration) error {
	if err := l.checkRate(); err != nil {
		return err
	}
	return l.client.rates.Pause(ctx, l.limit(), d)
}

// Status asks the store what is left, and spends nothing.
func (l *Limiter) Status(ctx context.Context) (RateStatus, error) {
	if err := l.checkRate(); err != nil {
		return RateStatus{}, err
	}
	status, err := l.client.rates.Status(ctx, l.limit())
	return RateStatus(status), err
}

// Reset fills the bucket, and ends any debt or pause. Callers that are waiting
// find out within about a second.
func (l *Limiter) Reset(ctx context.Context) error {
	if err := l.checkRate(); err != nil {
		return err
	}
	return l.client.rates.Reset(ctx, l.limit())
}

func (l *Limiter) spend(ctx context.Context, n int, try bool) (RateStatus, error) {
	parts, err := l.parts(n)
	if err != nil {
		return RateStatus{}, err
	}
	status, err := l.client.rates.Wait(ctx, l.request(engine.Shape{Try: try}), parts)
	return RateStatus(status), err
}

func (l *Limiter) limit() rate.Limit { return rate.Limit{Key: l.key, Rate: rate.Rate(l.rate)} }

func (l *Limiter) checkRate() error {
	if err := l.check(); err != nil {
		return err
	}
	return l.limit().Check()
}

// parts returns all that a call for n tokens spends, starting with l's own.
func (l *Limiter) parts(n int) ([]rate.Part, error) { return l.appendParts(nil, n) }

func (l *Limiter) appendParts(parts []rate.Part, n int) (_ []rate.Part, err error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	part := rate.Part{Limit: l.limit(), N: n}
	if err := part.Check(); err != nil {
		return nil, err
	}
	if l.impatient && len(parts) > 0 { // the receiver's own bounds the whole call
		part.By = time.Now().Add(l.maxWait)
	}
	switch i := slices.IndexFunc(parts, func(p rate.Part) bool { return p.Key == l.key }); {
	case i < 0:
		parts = append(parts, part)
	case parts[i].Rate != part.Rate:
		return nil, fmt.Errorf("%w: key %.40q is joined at two rates, which would share one bucket: give each limit its own key", ErrInvalid, l.key)
	default:
		parts[i].N += n
		err = parts[i].Check()
	}
	for s := l.also; s != nil && err == nil; s = s.next {
		switch {
		case s.other == nil:
			err = fmt.Errorf("%w: key %.40q: Spending was given a nil limiter", ErrInvalid, l.key)
		case s.other.client != l.client:
			err = fmt.Errorf("%w: key %.40q: Spending needs a limiter on the same client", ErrInvalid, l.key)
		default:
			parts, err = s.other.appendParts(parts, s.n)
		}
	}
	return parts, err
}
