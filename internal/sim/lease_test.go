package sim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dsync-go/dsync"
)

// A holding is the record of one lease.
type holding struct {
	*call
	key   string
	token dsync.Token // 0 for the sync methods, which show no lease
	valid bool        // it had not ended when the caller got it

	granted   time.Duration
	ended     time.Duration // when its context did
	lost      time.Duration // the same, if the cause was ErrLost
	preempted time.Duration // the same, if it was ErrPreempted
	released  time.Duration // when the caller let go of it

	grantStep, releaseStep int
}

func (h *holding) String() string {
	return fmt.Sprintf("%s's lease %d.%d on %q", h.actor, seqOf(h.token), h.token&255, shortKey(h.key))
}

func (h *holding) fail(p promise, at time.Duration, format string, args ...any) {
	h.w.fail(p, at, h.client, h.key, "%s %s", h, fmt.Sprintf(format, args...))
}

// hold records that the call has got key. l is nil for the sync methods.
func (c *call) hold(key string, l *dsync.Lease) *holding {
	w := c.w
	h := &holding{call: c, key: key, valid: true, ended: never, lost: never, preempted: never, released: never, releaseStep: math.MaxInt}
	var ctx context.Context
	if l != nil {
		ctx = l.Context()
		h.token, h.valid = l.Token(), l.Err() == nil
		expectCollected(c, "lease", l)
	}
	w.locked(func() {
		w.steps++
		h.granted, h.grantStep, c.waited = w.now(), w.steps, min(c.waited, w.now())
		w.holdings, c.holdings = append(w.holdings, h), append(c.holdings, h)
		if l != nil {
			c.leases[l] = true
		}
	})
	c.note(key, "%s is granted", h)
	if c.maxHold != never {
		h.watchHold()
	}
	if l != nil {
		if l.Key() != key || c.style != blocks && ctx.Value(callKey{}) == nil {
			h.fail(contexts, h.granted, "has key %q, or lacks the values of the caller's context", l.Key())
		}
		context.AfterFunc(ctx, func() { h.contextEnded(context.Cause(ctx)) })
	}
	return h
}

func (h *holding) contextEnded(cause error) {
	now, lost := h.w.now(), errors.Is(cause, dsync.ErrLost)
	var expected bool
	h.w.locked(func() {
		if h.ended = now; lost {
			h.lost = now
		}
		if errors.Is(cause, dsync.ErrPreempted) {
			h.preempted = now
		}
		expected = lost || h.preempted == now || errors.Is(cause, dsync.ErrReleased) && h.released <= now || errors.Is(cause, dsync.ErrClosed) && h.closing <= now
	})
	if !errors.Is(cause, dsync.ErrReleased) {
		h.note(h.key, "%s ends: %s", h, cause.Error())
	}
	if lost && h.valid {
		time.AfterFunc(h.w.ttl/10-1, h.checkLead)
	}
	if !expected {
		h.fail(contexts, now, "ended while it was in use: %v", cause)
	}
}

// letGo records that the caller has stopped relying on the lease.
func (h *holding) letGo(l *dsync.Lease) {
	h.w.locked(func() {
		h.w.steps++
		h.released, h.releaseStep = h.w.now(), h.w.steps
		delete(h.leases, l)
	})
	h.note(h.key, "%s is let go", h)
}

// work passes some time under a lease. Some work stops when it is told to.
func (a *actor) work(ctx context.Context) {
	if a.dice.oneIn(2) {
		ctx = background
	}
	sleep(ctx, a.workTime())
}

// acquire gets a lease from f, works, and releases the lease.
func (a *actor) acquire(m method, f func(args) (*dsync.Lease, error)) *call {
	var l *dsync.Lease
	c := a.call(m, func(in args) (err error) {
		if l, err = f(in); err == nil {
			in.record.hold(in.record.key(), l)
		}
		return err
	})
	if len(c.holdings) > 0 {
		a.edit(c.holdings[0], l)
		a.work(l.Context())
		a.release(c.holdings[0], l)
		a.editReleased(c.holdings[0], l)
	}
	return c
}

func (a *actor) release(h *holding, l *dsync.Lease) {
	w, wasLost := a.w, errors.Is(l.Err(), dsync.ErrLost)
	h.letGo(l)
	var r, again outcome
	r.of(l.Release)
	ended, stored := w.now(), w.server.has(h.key, h.token)
	a.note(h.key, "%s: Release returns %v", a.name, r)
	w.locked(func() { h.over = min(ended, h.lost+w.ttl/4) }) // a lost lease's claim goes without a Release
	if again.of(l.Release); !again.is(dsync.ErrReleased) && !again.panicked || l.Err() == nil {
		h.fail(releasing, ended, "was released twice, and the second call returned %v", again)
	}
	w.afterwards(func() {
		wrong := ""
		switch {
		case r.panicked:
		case ended > h.released+answerLimit+h.link.progress() && !h.rough:
			wrong = fmt.Sprint("it took ", ended-h.released)
		case wasLost && !r.is(dsync.ErrLost):
			wrong = "the lease had been lost"
		case r.is(dsync.ErrLost) && h.safeUntil(ended):
			wrong = "nothing can have lost the lease"
		case r.is(dsync.ErrUnavailable) && h.link.healthy(h.released, ended) && !h.rough:
			wrong = "the store was healthy"
		case r.is(dsync.ErrClosed) && h.closing > ended, !r.ok() && len(r.matches) != 1:
			wrong = "it has no reason to"
		case r.ok() && stored && h.alone(h.released, ended):
			wrong = "the claim is still in the store"
		}
		if wrong != "" {
			h.fail(releasing, ended, "was released with the result %v, but %s", r, wrong)
		}
	})
}
