// Package rate implements Limiter and Gate: token buckets that all clients of a
// store share. The arithmetic is [backend.Bucket.Apply].
//
// A call runs the loop in call.go on its caller's goroutine. It turns what it wants
// into ops, and each op is one step on one bucket. A store that can spend gets the
// ops in batches (send.go). On any other store, the client works out the steps
// itself (round.go), and swaps the cells (cells.go).
//
// One mutex guards everything here. Exported methods take it. Unexported ones need
// it held, and unlock it while they block. It is never held while the store or the
// caller's code runs.
package rate

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A Rate is the public type of the same name.
type Rate struct {
	N     int
	Per   time.Duration
	Burst int
}

// interval returns the time for one token, rounded up.
func (r Rate) interval() time.Duration { return (r.Per-1)/time.Duration(r.N) + 1 }

// A Limit is a key at a rate.
type Limit struct {
	Key  string
	Rate Rate
}

// A Part is what a call spends of one limit.
type Part struct {
	Limit
	N  int
	By time.Time // if set, the part is refused if it would come later
}

// Check refuses a limit that can never work.
func (l Limit) Check() error {
	var fault string
	switch r := l.Rate; {
	case r.N < 1 || r.Per <= 0:
		fault = "needs a positive N and Per"
	case r.Burst < 0:
		fault = "has a negative Burst"
	case time.Duration(max(r.Burst, 1)) > engine.MaxSpan/r.interval():
		fault = "would take over ten years to refill its Burst"
	default:
		return nil
	}
	return fmt.Errorf("%w: key %.40q: a rate of %d per %v with a burst of %d %s", engine.ErrInvalid, l.Key, l.Rate.N, l.Rate.Per, l.Rate.Burst, fault)
}

// Check refuses a part that can never be admitted.
func (p Part) Check() error {
	switch burst, err := max(p.Rate.Burst, 1), p.Limit.Check(); {
	case err != nil:
		return err
	case p.N < 1:
		return fmt.Errorf("%w: key %.40q: a call asks for %d tokens, and must ask for at least 1", engine.ErrInvalid, p.Key, p.N)
	case p.N > burst:
		return fmt.Errorf("%w: key %.40q: a call asks for %d tokens, but the bucket holds only %d: raise Rate.Burst", engine.ErrInvalid, p.Key, p.N, burst)
	}
	return nil
}

// A Status is the public RateStatus.
type Status struct {
	Remaining  int
	ResetAfter time.Duration
}

// Rates is what one client knows of its rates.
type Rates struct {
	engine  *engine.Engine
	refusal func(key string, retryAfter time.Duration) error

	mu      sync.Mutex // guards the rest, and all buckets and ops
	buckets map[Limit]*bucket
	sweeper *time.Timer  // set while there are buckets
	events  uint64       // numbers calls, requests and replies in the order they happen
	busy    int          // calls and ops that may still have tokens to give back
	drained tasks.Signal // busy has fallen to 0
	sender  sender
	alarm   alarm
	roster  engine.Roster // the calls of Wait
}

// New returns the rates of a client. refusal makes the error for a rate that is
// used up.
func New(e *engine.Engine, refusal func(key string, retryAfter time.Duration) error) *Rates {
	c := &Rates{engine: e, refusal: refusal, buckets: make(map[Limit]*bucket)}
	e.OnShutdown(c.drain)
	return c
}

func (c *Rates) nextEvent() uint64 {
	c.events++
	return c.events
}

func (c *Rates) addBusy(n int) {
	if c.busy += n; c.busy == 0 {
		c.drained.Fire()
	}
}

// unlocked runs f without the mutex.
func (c *Rates) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}

// sleepUnlessClosing sleeps without the mutex. It reports false if Shutdown has
// cut that short.
func (c *Rates) sleepUnlessClosing(d time.Duration) (slept bool) {
	c.unlocked(func() { slept = tasks.Sleep(c.engine.Closing(), d) })
	return slept
}

// spawn runs f with the mutex held, on a goroutine of the engine. After the
// engine has stopped it does nothing, since no call is left to need f.
func (c *Rates) spawn(f func()) {
	c.engine.Go(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		f()
	})
}

// sweepPeriod is how often a client drops the buckets and the shares that it has
// not used for that long.
const sweepPeriod = time.Second

// bucket returns the client's record of l, and makes one if there is none.
func (c *Rates) bucket(l Limit) *bucket {
	b := c.buckets[l]
	if b == nil {
		interval := l.Rate.interval()
		b = &bucket{rates: c, key: l.Key, interval: interval, span: interval * time.Duration(max(l.Rate.Burst, 1))}
		c.buckets[l] = b
	}
	if c.sweeper == nil {
		c.sweeper = time.AfterFunc(sweepPeriod, c.sweep)
	}
	b.used = true
	return b
}

// sweep takes the mutex itself.
func (c *Rates) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.engine.Closing().Err() != nil {
		return
	}
	kept := make(map[Limit]*bucket) // a map never shrinks
	for l, b := range c.buckets {
		// An idle bucket's share can be far in the future, if its callers have given up.
		if idle := !b.used && b.users == 0; b.cells != nil && (idle || time.Since(b.cells.share.used) >= sweepPeriod) {
			b.cells.returnShare()
		}
		if b.used || b.users > 0 {
			kept[l], b.used = b, false
		}
	}
	if c.buckets, c.sweeper = kept, nil; len(kept) > 0 {
		c.sweeper = time.AfterFunc(sweepPeriod, c.sweep)
	}
}

// drain runs during Shutdown. It returns when the client has given back the tokens
// that it will not use, or when ctx ends. It takes the mutex itself.
func (c *Rates) drain(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wait := func() {
		for c.busy > 0 && ctx.Err() == nil && c.engine.Life().Err() == nil {
			drained := c.drained.Wait()
			c.unlocked(func() {
				select {
				case <-drained:
				case <-ctx.Done():
				case <-c.engine.Life().Done():
				}
			})
		}
	}
	wait() // a call may put its tokens back into a share
	for _, b := range c.buckets {
		if b.cells != nil {
			b.cells.returnShare()
		}
	}
	wait()
	if c.sweeper != nil {
		c.sweeper.Stop()
	}
	c.buckets = nil
}
