package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

// promptly is what "at once" allows. The fake clock charges nothing for work.
const promptly = 10 * ms

func (w *world) checkCalls() {
	for _, c := range w.calls {
		if c.result.panicked {
			continue
		}
		c.checkError()
		if !c.rough {
			c.checkUnavailable()
			c.checkTiming()
		}
	}
}

// checkError checks that what an error says did happen.
func (c *call) checkError() {
	r, lie := c.result, ""
	switch {
	case r.ok():
		if c.began > c.closed && c.style != blocks && !c.endless {
			c.fail(shuttingDown, c.ended, "succeeded on a closed client")
		}
	case len(r.matches) == 0, r.is(dsync.ErrReleased), r.is(errors.ErrUnsupported), r.is(dsync.ErrInvalid) && !c.mayBeInvalid:
		lie = "it has no reason to"
	case (r.is(context.Canceled) || r.is(context.DeadlineExceeded)) && c.ctxEnds > c.ended:
		lie = "its context had not ended"
	case r.is(dsync.ErrClosed) && c.closing > c.ended:
		lie = "the client was open"
	case (r.is(dsync.ErrLost) || r.is(errWork)) && len(c.holdings) == 0:
		lie = "its work never ran"
	case r.is(dsync.ErrBusy) && c.style != tries && c.maxWait == never:
		lie = "it should have waited"
	case r.is(dsync.ErrBusy) && c.style == waits && r.refusal == nil && c.ended < c.began+c.maxWait && !r.is(dsync.ErrUnavailable):
		lie = "it had time left to wait"
	case r.is(dsync.ErrUnavailable) && len(r.matches) == 1 && c.style == waits && c.maxWait == never && len(c.holdings) == 0:
		lie = "it should have ridden out the outage"
	}
	if lie != "" {
		c.fail(trueErrors, c.ended, "returned %v, but %s", r, lie)
	}
}

// checkUnavailable checks that ErrUnavailable is returned if, and only if, the
// store was not answering.
func (c *call) checkUnavailable() {
	r := c.result
	switch {
	case r.is(dsync.ErrUnavailable):
		if c.link.healthy(c.began, c.ended) {
			c.fail(trueErrors, c.ended, "returned %v from a healthy store %v away", r, c.link.trip)
		} else if c.link.sound(c.began, c.ended) {
			c.w.exceptions[outrun] = true
		}
	case r.ok(), r.is(dsync.ErrClosed), c.style != waits, c.maxWait == 0, len(c.holdings) > 0:
	case c.silence > answerLimit+time.Duration(min(c.steps, 1))*answerLimit: // it may release other keys after giving up
		c.fail(trueErrors, c.ended, "returned %v, though the store had not answered for %v", r, c.silence)
	}
}

// noteWait returns how long so many rounds may have waited for the note of a key that has two rates.
func (c *call) noteWait(rounds int) (longest time.Duration) {
	for _, m := range c.w.meters {
		if len(m.rates) > 1 && slices.ContainsFunc(m.uses, func(u *use) bool { return u.call == c }) {
			longest = max(longest, min(m.lagged(c.began, c.waited), time.Duration(rounds)*time.Second))
		}
	}
	return longest
}

// checkTiming checks that a call stopped waiting when it had to.
func (c *call) checkTiming() {
	perStep := answerLimit + c.link.progress()
	if c.link.healthy(c.began, c.waited) {
		perStep = min(perStep, 6*c.link.rtt+100*ms+c.w.pollDelay())
	}
	if c.rated && !c.w.spends() { // a lost race is an answer, so the call goes on
		perStep += c.link.stepLimit()
	}
	// A call hears its answer after those ahead of it in the client have heard theirs.
	ahead := filter(c.calls, func(other *call) bool {
		return other.began < c.began && other.waited > c.began && slices.Contains(other.keys, c.key())
	})
	steps := 1 + c.steps + len(ahead)
	overrun := time.Duration(steps) * perStep
	if !c.w.spends() {
		overrun += c.noteWait(steps)
	}
	// On a bad link a claim can lapse before its answer comes. The time starts again with that answer.
	if !c.link.healthy(c.began, c.waited) {
		answers := filter(c.link.enqueueAnswers[c.key()], func(at time.Duration) bool { return at > c.began && at < c.waited })
		overrun += slices.Max(append(answers, c.began)) - c.began
	}
	switch {
	case c.waited > c.ctxEnds+promptly:
		c.fail(liveness, c.waited, "went on for %v after its context ended", c.waited-c.ctxEnds)
	case c.style != blocks && c.waited > max(c.began, c.closing)+promptly+time.Duration(c.steps)*answerLimit:
		c.fail(shuttingDown, c.waited, "went on for %v after Shutdown began", c.waited-c.closing)
	case (c.style == tries || c.style == asks) && c.waited > c.began+overrun:
		c.fail(liveness, c.waited, "took %v, and must not wait", c.waited-c.began)
	case c.waited > c.began+c.maxWait+overrun:
		c.fail(liveness, c.waited, "waited %v, with WithMaxWait(%v)", c.waited-c.began, c.maxWait)
	}
}
