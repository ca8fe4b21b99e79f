package rate

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// A call is one use of a Limiter or a Gate.
type call struct {
	*Rates
	engine.Request
	cancelled <-chan struct{}
	deadline  time.Time // the context's, if it has one
	began     time.Time
	arrival   uint64
	leniency  time.Duration // how late its tokens may be used; it grows each time they are late
	parts     []part        // the first is the receiver's own
	entry     engine.Entry
}

// A part is what a call wants of one bucket.
type part struct {
	*bucket
	cost time.Duration
	by   time.Time // tokens that would come later are refused; zero for never
	held *op       // the op that took the tokens, or nil
}

// jitter is how late a timer may fire.
const jitter = 10 * time.Millisecond

// errCancelled stands for the error of a call's context, which cannot be asked
// for while the mutex is held.
var errCancelled = errors.New("cancelled")

// run sets up a call and runs f with the mutex held. It takes the mutex itself.
func (c *Rates) run(ctx context.Context, req engine.Request, parts []Part, f func(*call) (Status, error)) (Status, error) {
	if err := ctx.Err(); err != nil {
		return Status{}, engine.WaitError(req.Key, err, nil)
	}
	k := &call{Rates: c, Request: req, cancelled: ctx.Done(), parts: make([]part, len(parts))}
	k.deadline, _ = ctx.Deadline()
	k.began = time.Now()

	c.mu.Lock()
	if c.engine.Closing().Err() != nil {
		c.mu.Unlock()
		return Status{}, engine.KeyError(engine.ErrClosed, req.Key, nil)
	}
	k.arrival = c.nextEvent()
	c.addBusy(1)
	for i, p := range parts {
		b := c.bucket(p.Limit)
		b.users++
		k.parts[i] = part{bucket: b, cost: b.interval * time.Duration(p.N), by: sooner(req.By, p.By)}
	}
	status, err := f(k)
	var trouble error
	if errors.Is(err, errCancelled) {
		trouble = k.trouble()
	}
	for _, p := range k.parts {
		p.users--
		p.used = true
	}
	c.addBusy(-1)
	c.mu.Unlock()

	if errors.Is(err, errCancelled) {
		err = engine.WaitError(req.Key, ctx.Err(), trouble)
	}
	return status, err
}

// Wait spends all the parts or none, and reports the wait to the hook. The status
// is that of the first part.
func (c *Rates) Wait(ctx context.Context, req engine.Request, parts []Part) (Status, error) {
	done := c.engine.ReportWait(ctx, req)
	status, err := c.run(ctx, req, parts, (*call).spendListed)
	done(err)
	return status, err
}

// spendListed is spend for a Limiter. A Gate is listed by the engine, with its permit.
func (k *call) spendListed() (Status, error) {
	k.Began = k.began
	k.entry = k.Entry()
	k.roster.Add(&k.entry)
	defer k.entry.Unlist()
	return k.spend()
}

// Activities yields the calls of Wait, as [engine.Roster.All] does.
func (c *Rates) Activities() iter.Seq[engine.Activity] { return c.roster.All(&c.mu) }

// spend takes the call's parts. If it fails, it gives back those that it has.
func (k *call) spend() (Status, error) {
	own := &k.parts[0]
	err := k.takeAll()
	if err == nil {
		return own.status(own.held.result), nil
	}
	refused := errors.Is(err, engine.ErrBusy) && !errors.Is(err, engine.ErrUnavailable)
	undos := k.giveBack()
	// The caller may look at the buckets next. A refusal stands even if this fails.
	if !refused || k.awaitAll(undos) != nil || !k.Try {
		return Status{}, err
	}
	if own.view.asked < k.arrival && len(k.parts) > 1 && k.refresh(own.bucket) != nil {
		return Status{}, err
	}
	return own.status(own.view), err
}

// takeAll is the loop of every Limiter and Gate.
//
// Tokens that are held while the caller waits for other ones get used late, and
// could then bunch up. So a call first tries for all its parts at once. If that
// fails, it waits for the scarcest part alone, and then tries for the rest.
func (k *call) takeAll() error {
	for {
		var held, missing []*part
		for i := range k.parts {
			if p := &k.parts[i]; p.held == nil {
				missing = append(missing, p)
			} else {
				held = append(held, p)
			}
		}
		var scarcest *part
		var err error
		switch {
		case len(missing) == 0:
			if err = k.sleep(held...); err != nil || !slices.ContainsFunc(held, func(p *part) bool { return p.held == nil }) {
				return err
			}
			k.giveBack() // one part is paused, and the others would go stale
		case len(missing) == 1 && !k.Try:
			scarcest = missing[0]
		default:
			scarcest, err = k.try(missing)
		}
		if scarcest != nil && err == nil {
			err = k.waitFor(scarcest)
		}
		if err != nil {
			return err
		}
	}
}

// try takes all of parts if they are there now. Otherwise it takes none, and
// returns the one with the longest wait. For a call that does not wait, it also
// returns the refusal.
func (k *call) try(parts []*part) (scarcest *part, _ error) {
	var longest time.Duration
	lacks := func(p *part, wait time.Duration) {
		if scarcest == nil || wait > longest {
			scarcest, longest = p, wait
		}
	}
	now := time.Now()
	for _, p := range parts {
		wait := p.wait(p.cost, now)
		if k.Try && wait > 0 && p.refusing && p.fresh(now) || !k.Try && (wait > 0 || len(p.queue) > 0) {
			lacks(p, wait)
		}
	}

	if scarcest == nil {
		ops := make([]*op, len(parts))
		for i, p := range parts {
			ops[i] = p.newOp(backend.Take, p.cost)
			ops[i].send()
		}
		err := k.awaitAll(ops)
		for i, o := range ops {
			if o.taken {
				parts[i].held = o
			} else if err == nil {
				lacks(parts[i], o.wait())
			}
		}
		if err != nil || scarcest == nil {
			return nil, err
		}
	}
	if k.Try {
		return scarcest, k.refusal(scarcest.key, longest)
	}
	for _, p := range parts {
		p.release()
	}
	return scarcest, nil
}

// waitFor returns when p is held and due.
func (k *call) waitFor(p *part) (err error) {
	for p.held == nil && err == nil {
		err = k.reserve(p)
	}
	p.advance() // not sooner, or a call that has to ask again would lose its place
	return err
}

// reserve waits in the client's queue, reserves p's tokens, and sleeps until they
// are due. It can also return nil without them. Call p's advance afterwards.
func (k *call) reserve(p *part) error {
	now := time.Now()
	if wait := p.wait(p.cost, now); p.refusing && p.fresh(now) && p.tooLong(wait, now) {
		return k.refusal(p.key, wait)
	}
	o := p.newOp(backend.Take, p.cost)
	o.arrival, o.latest = k.arrival, p.by
	if !k.deadline.IsZero() {
		o.latest = sooner(p.by, k.deadline.Add(-p.trip))
	}
	p.enqueue(o)
	p.advance()
	if err := k.checkQueue(p, o); err != nil {
		if o.abandon(); o.taken {
			p.held = o
		}
		return err
	}

	switch err := k.await(o); {
	case err != nil:
		return err
	case o.taken:
		return k.awaitDue(p, o)
	case p.tooLong(o.wait(), o.result.received):
		return k.refusal(p.key, o.wait())
	}
	// The tokens would come after the context's deadline. Someone ahead may give up,
	// and callers expect the context's own error, so sleep and ask again.
	return k.block(nil, time.Now().Add(min(pollPeriod, max(o.wait(), staleness))))
}

// awaitDue sleeps until the tokens that o has reserved for p are due.
func (k *call) awaitDue(p *part, o *op) error {
	p.held = o
	if err := k.sleep(p); err != nil {
		return err
	}
	// Tokens that are used after the bucket has refilled them would bunch up with
	// later ones, so the caller takes others. Growing lenient keeps an overloaded
	// process moving.
	if o.lateness() >= max(p.cost, jitter, k.leniency) {
		p.held, k.leniency = nil, 2*k.leniency+jitter/4
	}
	p.unreserve(o)
	return nil
}

// tooLong reports whether a wait from now would pass the limit of WithMaxWait.
func (p *part) tooLong(wait time.Duration, now time.Time) bool {
	return wait > 0 && !p.by.IsZero() && wait > p.by.Sub(now)
}

// checkQueue refuses a call at once if the waiters ahead of it in the client's
// queue would take too long.
func (k *call) checkQueue(p *part, o *op) error {
	b := p.bucket
	if o.state != queued || p.by.IsZero() {
		return nil
	}
	if err := k.refresh(b); err != nil || o.state != queued {
		return err
	}
	var cost time.Duration
	i, _ := b.place(o)
	for _, ahead := range b.queue[:i+1] {
		cost = min(cost+ahead.step.Cost, backend.MaxAhead)
	}
	if now := time.Now(); p.tooLong(b.wait(cost, now), now) {
		return k.refusal(b.key, b.wait(cost, now))
	}
	return nil
}

// refresh makes sure that b has a fresh view.
func (k *call) refresh(b *bucket) error {
	if b.fresh(time.Now()) {
		return nil
	}
	o := b.newOp(backend.Look, 0)
	o.send()
	return k.await(o)
}

// release gives back p's tokens if it has them. It returns the op that does so,
// or nil.
func (p *part) release() *op {
	o := p.held
	if p.held = nil; o == nil {
		return nil
	}
	return p.giveBack(o)
}

// giveBack releases all the parts.
func (k *call) giveBack() (undos []*op) {
	for i := range k.parts {
		if undo := k.parts[i].release(); undo != nil {
			undos = append(undos, undo)
		}
	}
	return undos
}

// trouble returns why the store is not answering the call, or nil if it is.
func (k *call) trouble() error {
	for _, p := range k.parts {
		if p.trouble != nil && !p.failedAt.Before(k.began) {
			return p.trouble
		}
	}
	return k.engine.Trouble()
}
