package dsync

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Rate is N events in each Per, of which Burst may come together.
type Rate struct {
	N     int
	Per   time.Duration
	Burst int // 0 means 1
}

// interval returns the time between events, rounded up.
func (r Rate) interval() time.Duration { return (r.Per-1)/time.Duration(r.N) + 1 }

func (r Rate) check(key string) error {
	if r.N < 1 || r.Per <= 0 || r.Burst < 0 || time.Duration(max(r.Burst, 1)) > maxSpan/r.interval() {
		return fmt.Errorf("%w: key %.40q: rate %+v needs a positive N and Per, and a Burst of 0 or more that refills within ten years",
			ErrInvalid, key, r)
	}
	return nil
}

// A RateError reports that a rate has been used up. It is returned as a pointer,
// and matches [ErrBusy].
type RateError struct {
	// RetryAfter is how long until there is room, unless others take it first.
	RetryAfter time.Duration
}

func (e *RateError) Error() string {
	return fmt.Sprintf("dsync: rate exceeded; retry after %v", e.RetryAfter.Round(time.Microsecond))
}

// Unwrap returns [ErrBusy].
func (e *RateError) Unwrap() error { return ErrBusy }

// A Limiter is a token bucket that all processes share, full at first: any
// window of the rate's Per admits at most N + Burst. On etcd and ZooKeeper it
// runs on its clients' clocks, and errs by their skew. Above 100 a second, a busy
// process can also bunch up the slots of some 10 ms. An idle Limiter soon leaves
// no state, so each tenant can have its own.
//
// A Limiter must be made by [NewLimiter], and is safe for concurrent use.
type Limiter struct {
	target
	rate Rate
}

// NewLimiter returns the Limiter for key. It does no I/O and there is nothing to
// close.
func NewLimiter(c *Client, key string, r Rate, opts ...Option) *Limiter {
	l := &Limiter{rate: r}
	l.init(c, "limiter", key, opts)
	return l
}

// Wait waits for a slot, in order of arrival within the client, and rides out
// outages as [Mutex.Acquire] does. With [WithMaxWait] it returns a [*RateError]
// as soon as it knows that the wait would be longer.
func (l *Limiter) Wait(ctx context.Context) error { return l.wait(ctx, false) }

// TryWait takes a slot if one is free now, and otherwise spends nothing and
// returns a [*RateError]. It returns [ErrUnavailable] if the store gives no
// answer within two seconds.
func (l *Limiter) TryWait(ctx context.Context) error { return l.wait(ctx, true) }

func (l *Limiter) wait(ctx context.Context, try bool) error {
	if err := l.checkRate(l.rate); err != nil {
		return err
	}
	done := l.observeWait(ctx, false)
	for t := l.target; ; {
		began := time.Now()
		err := t.takeSlot(ctx, l.rate, try)
		t.spend(began)
		if again, err := t.outwait(ctx, err); !again {
			done(err)
			return err
		}
	}
}

func (t *target) checkRate(r Rate) error {
	if err := t.check(); err != nil {
		return err
	}
	return r.check(t.key)
}

// leastPause keeps callers with short deadlines from asking over and over.
const leastPause = 250 * time.Millisecond

// errTooLate reports that the next slot lies past the context's deadline.
var errTooLate = errors.New("the next slot is too late")

// outwait meets errTooLate with a pause, after which it is worth asking again:
// someone ahead may have given up. Near the deadline it waits for the end of ctx,
// which is what callers expect. Any other err is final.
func (t *target) outwait(ctx context.Context, err error) (again bool, _ error) {
	if !errors.Is(err, errTooLate) {
		return false, err
	}
	var paused <-chan time.Time
	if deadline, _ := ctx.Deadline(); time.Until(deadline) > 2*leastPause {
		paused = time.After(time.Until(deadline) / 2)
	}
	defer t.spend(time.Now())
	select {
	case <-paused:
		return true, nil
	case <-ctx.Done():
		return false, waitError(t.key, ctx.Err(), nil)
	case <-t.client.closing.Done():
		return false, keyError(ErrClosed, t.key, nil)
	}
}

// takeSlot waits for a slot of the rate.
func (t *target) takeSlot(ctx context.Context, r Rate, try bool) error {
	c := t.client
	want := ticket{rate: r, try: try || t.impatient && t.maxWait <= 0}
	want.deadline, _ = ctx.Deadline()
	var overdue <-chan struct{} // it stays closed, since a slot may have to be replaced
	if want.try || t.impatient {
		limit := answerTimeout
		if !want.try {
			limit, want.latest = t.maxWait, time.Now().Add(t.maxWait)
		}
		timeout, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		overdue = timeout.Done()
	}

	// A slot that is used after its time could bunch up with later ones, so the
	// caller gets another. Growing lenient keeps an overloaded process moving.
	for leniency := time.Duration(0); ; leniency = 2*leniency + jitter/4 {
		if err := ctx.Err(); err != nil {
			return waitError(t.key, err, nil)
		}
		tk := want
		b, err := c.joinBucket(t.key, &tk)
		if err != nil {
			return err
		}
		if err := b.await(ctx, &tk, overdue); err != nil {
			return err
		}
		if wait := time.Until(tk.from); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				c.mu.Lock()
				b.refund(r, tk.slot, tk.slot)
				c.mu.Unlock()
				return waitError(t.key, ctx.Err(), nil)
			case <-c.closing.Done():
				return keyError(ErrClosed, t.key, nil)
			}
		}
		if time.Since(tk.until) <= leniency {
			return nil
		}
	}
}
