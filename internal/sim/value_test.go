package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

// An edit is the record of one call of SetValue.
type edit struct {
	span
	value   string
	ctxEnds time.Duration
	result  outcome
}

// edit sets a few values in turn, if the lease has a value. Some calls give up
// early, so that their requests are still on the way during the next.
func (a *actor) edit(h *holding, l *dsync.Lease) {
	w := a.w
	if !h.valued || w.crowd || w.now() > w.length || a.dice.oneIn(2) {
		return
	}
	for i := range 1 + a.dice.below(6) {
		patience := pick(a.dice, time.Minute, time.Minute, a.dice.upTo(3*a.link.rtt), 2*a.link.rtt+ms)
		ctx, cancel := context.WithTimeout(background, patience)
		e := edit{span: span{from: w.now()}, value: fmt.Sprint(a.name, "#", i), ctxEnds: w.now() + patience}
		e.result.of(func() error { return l.SetValue(ctx, e.value) })
		cancel()
		e.to = w.now()
		a.note(h.key, "%s: SetValue(%q) returns %v", a.name, e.value, e.result)
		w.afterwards(func() { h.checkEdit(e) })
	}
}

func (h *holding) checkEdit(e edit) {
	r, wrong, claim := e.result, "", h.w.server.claims[seqOf(h.token)]
	switch {
	case e.to > e.ctxEnds+promptly, e.to > e.from+answerLimit+4*h.link.rtt+h.link.progress():
		wrong = fmt.Sprint("it took ", e.to-e.from)
	case r.ok():
		// The actor's values sort in the order in which it sets them.
		if !claim.had(e.value, e.to, e.to) && !claim.leftWith(e) {
			wrong = "the claim with its token did not have that value"
		} else if slices.ContainsFunc(claim.values, func(v storedValue) bool { return v.since > e.to && v.text < e.value }) {
			wrong = "an earlier value came back"
		}
	case r.is(errors.ErrUnsupported) && h.w.hidden:
	case r.is(dsync.ErrLost) && !h.safeUntil(e.to):
	case r.is(dsync.ErrClosed) && h.graceEnds <= e.to:
	case r.is(dsync.ErrUnavailable) && !h.link.healthy(e.from, e.to):
	case r.is(context.DeadlineExceeded) && !r.is(dsync.ErrUnavailable) && e.ctxEnds <= e.to:
	default:
		wrong = "it has no reason to"
	}
	if wrong != "" {
		h.fail(editing, e.to, "was given the value %q with the result %v, but %s", e.value, r, wrong)
	}
}

// leftWith reports whether one write of a record can have held both e and then the claim's
// removal. The store then never shows the value.
func (c *storedClaim) leftWith(e edit) bool {
	left := min(c.evicted, c.removed)
	return c.leftByOwnWrite && left >= e.from && left <= e.to
}

// editReleased checks that SetValue brings no claim back.
func (a *actor) editReleased(h *holding, l *dsync.Lease) {
	if !h.valued {
		return
	}
	const value = "released"
	err := l.SetValue(background, value)
	stored := slices.ContainsFunc(a.w.server.queue(h.key), func(e backend.Entry) bool { return e.Value == value })
	if stored || !errors.Is(err, dsync.ErrReleased) && !errors.Is(err, dsync.ErrLost) {
		h.fail(editing, a.w.now(), "was released, but SetValue returned %v, and stored the value: %t", err, stored)
	}
}
