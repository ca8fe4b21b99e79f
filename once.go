package dsync

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
)

// A Once runs a job, such as a migration, until one run anywhere in the fleet
// has succeeded.
//
// A Once must be made by [NewOnce], and is safe for concurrent use.
type Once struct{ target }

// NewOnce returns the Once for key. It does no I/O and there is nothing to
// close. [WithRetention] limits how long it remembers a success.
func NewOnce(c *Client, key string, opts ...Option) *Once {
	o := new(Once)
	o.init(c, "once", key, opts)
	return o
}

// Do returns nil if a run has been recorded as successful. Otherwise it calls fn
// as [Mutex.Do] does, and records a success if fn returns nil with the lease
// still held. Other callers wait meanwhile, and one takes over after an error or
// a crash, so fn must be idempotent.
func (o *Once) Do(ctx context.Context, fn func(context.Context, *Lease) error) error {
	if o.retention < 0 || o.retention > maxSpan {
		return fmt.Errorf("%w: key %.40q: the retention is %v, and must be from 0 to ten years", ErrInvalid, o.key, o.retention)
	}
	// The mark is the moment at which it lapses.
	_, err := job{
		target: o.target, mark: o.mark(), keep: o.retention,
		done: func(r reading) bool { return r.at > r.now },
		next: func(r reading) int64 {
			if o.retention == 0 {
				return math.MaxInt64 - rand.Int64N(1<<60) // centuries away, and unlike any that Reset has seen
			}
			return r.now + int64(o.retention)
		},
	}.do(ctx, fn)
	return err
}

// Reset forgets a recorded success, so that the next Do runs. It does not affect
// a run under way. It returns [ErrUnavailable] if the store gives no answer
// within two seconds.
func (o *Once) Reset(ctx context.Context) error {
	if err := o.check(); err != nil {
		return err
	}
	var seen int64 // by the first attempt: a later one must not erase a later success
	_, err := ask(ctx, o.client, keyName(o.key), answerTimeout, func(ctx context.Context, s *session) (bool, error) {
		if seen == 0 {
			r, err := o.mark().load(ctx, s)
			if seen = r.at; seen == 0 {
				return false, err
			}
		}
		return o.mark().swap(ctx, s, seen, 0, 0)
	})
	return err
}

func (o *Once) mark() cell { return cell("once:" + o.key) }
