package engine

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// In this file, only renewalTimeout needs the engine's mutex.

const (
	// OpenTimeout bounds connecting, which may include creating tables.
	OpenTimeout = 10 * time.Second

	// AnswerTimeout is the silence after which a call that does not wait for a
	// holder gives up on the store.
	AnswerTimeout = 1500 * time.Millisecond

	// longestCall is how long a call of the backend can count as making progress on
	// a near store. The store may be answering only other calls, so there has to be
	// a limit. See also progressLimit.
	longestCall = 3 * time.Second

	// leastPatience allows for the pauses of a healthy store that is very near.
	leastPatience = 50 * time.Millisecond

	// inlineGrace is how long a request on the caller's goroutine runs before anything
	// can interrupt it. An interrupted request may still land, and can cost a connection.
	inlineGrace = 10 * time.Millisecond

	// errorMemory is how long a failed request counts as a sign of an outage. It
	// is longer than any pause between two attempts.
	errorMemory = time.Second

	// renewalCost is the time that each claim adds to an attempt to renew, for a
	// store that renews claim by claim. It at most doubles the attempt.
	renewalCost = 30 * time.Microsecond

	// maxEnqueues bounds the enqueues that one client has in flight. A burst then
	// queues before its timeouts start to run. Otherwise all its requests would
	// time out together, and be sent again.
	maxEnqueues = 256

	// minEnqueues is the least that overload reduces that bound to.
	minEnqueues = 4

	// overloadMemory is how long the bound stays reduced after the last sign of
	// overload.
	overloadMemory = time.Second

	// leastTarget keeps a caller with a very short deadline from making the
	// jitter of a near store look like overload.
	leastTarget = 10 * time.Millisecond

	// restoreLogPause is the least time between two reports of tokens that have
	// gone back. A restore takes back those of every key at once.
	restoreLogPause = time.Minute

	// maxRemovals bounds background removals. It is above maxEnqueues, because
	// waiters that came one by one can all give up together.
	maxRemovals = 1024
)

// This is the life of a lease, in fractions of the TTL. It counts from when the
// last successful renewal was sent.
//
//	1/4    The next renewal is sent. Each attempt gets about 1/5.
//	7/12   An outage of TTL/3 is over at the latest.
//	13/20  The last chance: an attempt that still hangs is dropped for a new one.
//	4/5    The holder is told that the lease is lost.
//	9/10   The promised lead begins. The tenth before it absorbs late timers and drift.
//	1      The store may grant the key to someone else.
func renewalPeriod(ttl time.Duration) time.Duration { return ttl / 4 }
func lastChance(ttl time.Duration) time.Duration    { return ttl * 3 / 20 } // before the holder is told
func promisedLead(ttl time.Duration) time.Duration  { return ttl / 10 }
func lossLead(ttl time.Duration) time.Duration      { return ttl / 5 }

// leastLead keeps the lead above a tenth of the whole TTL on a store that reports
// only the time that is left. A longer lead would shorten the outage that a lease
// survives.
func leastLead(ttl time.Duration) time.Duration { return ttl / 7 }

// renewalTimeout returns how long to wait for a renewal of so many claims. The
// first of them reaches its deadline after left.
func (e *Engine) renewalTimeout(ttl, left time.Duration, claims int) time.Duration {
	timeout := max(ttl/5+min(ttl/5, time.Duration(claims)*renewalCost), 2*e.link.roundTrip())
	if untilLastChance := left - lastChance(ttl); untilLastChance > 0 {
		if e.enqueues.overloaded() && e.trouble() == nil {
			return untilLastChance // a second attempt would only join the store's backlog at its end
		}
		return min(timeout, untilLastChance)
	}
	return timeout
}

// requestTimeout returns how long to wait for a request before sending it again.
// It is short enough to clear the claim of a lost request within half a TTL.
func (e *Engine) requestTimeout() time.Duration {
	return max(min(e.TTL/4, AnswerTimeout), min(2*e.link.roundTrip(), e.TTL*2/5))
}

// enqueueTarget returns how long an enqueue may take before that is a sign of
// overload. budget is all the time that its caller had, or 0 if it has no
// deadline. unloaded is how long an enqueue takes when there are few.
//
// A renewal may wait in the store as long as an enqueue does, so the target stays
// well inside a renewal's timeout too.
func (e *Engine) enqueueTarget(budget, unloaded time.Duration) time.Duration {
	target := min(e.TTL/4, AnswerTimeout) / 3
	if budget > 0 {
		target = min(target, budget/2)
	}
	return max(target, 2*unloaded, leastTarget)
}

// timeForAnswer returns how much time a caller must have left for its claim to
// keep its place under overload. usual is how long an enqueue takes on average.
func timeForAnswer(usual time.Duration) time.Duration { return 2 * usual }

// Patience returns how long the store may be silent before it counts as
// unavailable, which is a few of its recent round trips.
func (e *Engine) Patience() time.Duration {
	if trip := e.link.roundTrip(); trip > 0 {
		return min(max(4*trip, leastPatience), AnswerTimeout)
	}
	return AnswerTimeout
}

// SilentSince returns when the store's silence began, for a call that was made at
// asked and has had no answer. That is later than asked if the backend has heard
// from the store meanwhile.
func (e *Engine) SilentSince(asked time.Time) time.Time {
	return asked.Add(min(max(e.link.lastHeard().Sub(asked), 0), e.progressLimit()))
}

// progressLimit returns how long a call can count as making progress. It grows with
// the distance: a call on a small SQL pool may wait for a turn, make a connection and
// prepare its statements, and then do so again for a second attempt.
func (e *Engine) progressLimit() time.Duration {
	return min(max(8*e.link.roundTrip(), longestCall), 3*longestCall)
}

// A Retry times the attempts at one request, and the pauses between them.
type Retry struct {
	engine  *Engine
	pauses  int           // how many it has made
	timeout time.Duration // of the last attempt
	began   time.Time     // when the last attempt did
}

// NewRetry returns a Retry for a request that has not been sent yet.
func (e *Engine) NewRetry() Retry { return Retry{engine: e} }

// Attempt returns the context for the next attempt. A request may just be slow,
// so each attempt gets more time, up to a quarter of the TTL. If the store is
// answering other requests, even a short TTL allows AnswerTimeout.
func (r *Retry) Attempt() (context.Context, context.CancelFunc) {
	e, most := r.engine, r.engine.TTL/4
	if e.link.lastAnswer().After(r.began) {
		most = max(most, AnswerTimeout)
	}
	r.began, r.timeout = time.Now(), max(min(r.timeout*3/2, most), e.requestTimeout())
	return context.WithDeadline(e.life, r.began.Add(r.timeout))
}

// Pause sleeps before the next attempt, and reports whether ctx is still live.
func (r *Retry) Pause(ctx context.Context) bool {
	r.pauses++
	return tasks.Sleep(ctx, r.engine.RetryPause(r.pauses))
}

// RetryPause returns how long to sleep after so many failures in a row.
func (e *Engine) RetryPause(failures int) time.Duration {
	most := min(5*time.Millisecond<<min(failures-1, 7), e.TTL/20, 500*time.Millisecond)
	return most/2 + rand.N(most/2+1)
}

// A sharedTimeout is one context for all the calls that start at about the same
// time. It spares each acquire and release a timer and its allocations.
type sharedTimeout struct{ atomic.Pointer[timeout] }

type timeout struct {
	ctx    context.Context
	cancel context.CancelFunc // never called: the timer or the engine's life ends ctx
	stale  time.Time          // when ctx has too little time left for a new call
}

// get returns a context that ends after d, or up to an eighth later.
func (s *sharedTimeout) get(parent context.Context, d func() time.Duration) context.Context {
	t := s.Load()
	if t == nil || time.Until(t.stale) < 0 {
		d := d()
		t = &timeout{stale: time.Now().Add(d / 8)}
		t.ctx, t.cancel = context.WithTimeout(parent, d+d/8)
		s.Store(t)
	}
	return t.ctx
}

// inlineContext returns the context for a request on the caller's goroutine.
func (e *Engine) inlineContext() context.Context {
	return e.inline.get(e.life, func() time.Duration { return min(e.requestTimeout(), AnswerTimeout) })
}

// CallTimeout returns how long a request that belongs to no claim may run. Its
// caller may have left sooner. It allows a distant store a new connection.
func (e *Engine) CallTimeout() time.Duration {
	return min(max(6*e.link.roundTrip(), AnswerTimeout), AnswerTimeout+longestCall)
}

// AnswerContext returns the context for a request that gets about CallTimeout.
func (e *Engine) AnswerContext() context.Context { return e.answer.get(e.life, e.CallTimeout) }

// untilSilent returns a context that ends when a call made at asked has met
// silence for limit. The caller must cancel it.
func (e *Engine) untilSilent(parent context.Context, asked time.Time, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	var timer atomic.Pointer[time.Timer]
	var check func()
	check = func() {
		if left := limit - time.Since(e.SilentSince(asked)); left > 0 && ctx.Err() == nil {
			timer.Store(time.AfterFunc(left, check))
		} else {
			cancel()
		}
	}
	check()
	return ctx, func() {
		cancel()
		if t := timer.Load(); t != nil {
			t.Stop()
		}
	}
}
