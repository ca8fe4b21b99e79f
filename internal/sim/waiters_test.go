package sim

import (
	"time"
)

// pollPeriod is how soon a waiter must notice that its bucket has room.
const pollPeriod = time.Second

// checkWaiters checks that waiters were served in order and without needless delay.
// It judges those that wait for nothing but this bucket, on a healthy link.
func (m *meter) checkWaiters() {
	waiters := filter(m.uses, func(u *use) bool {
		return u.style == waits && u.weight == 0 && len(u.parts) == 1 && !u.rough && u.link.healthy(u.began, u.waited)
	})
	for i, u := range waiters {
		for _, earlier := range waiters[:i] {
			if earlier.client == u.client && earlier.waited > u.waited && earlier.rate == u.rate {
				u.checkOrder(earlier)
			}
		}
		if len(m.rates) == 1 && u.waited-u.began > staleness {
			u.checkAwake()
			u.checkNotStarved()
		}
	}
}

// checkOrder judges u, which began after earlier and ended before it.
func (u *use) checkOrder(earlier *use) {
	// Requests that are sent close together can overtake each other, and so can replies.
	if !u.admitted() || !earlier.admitted() || earlier.began+u.link.rtt/10 >= u.began || earlier.waited <= u.waited+u.link.rtt+promptly {
		return
	}
	// Tokens that come back, or that are voided, go to whoever asks next.
	switch m := u.meter; {
	case len(m.rates) > 1, m.fell(earlier.began, u.waited), m.did(earlier.began-staleness, u.waited, pause, reset):
	case m.shared():
		m.w.exceptions[shareFirst] = true
	case earlier.mayTakeAgain():
		m.w.exceptions[tookAgain] = true
	case u.link.rtt > staleness && earlier.waited-u.waited <= refill(u.rate, float64(earlier.n))+u.link.rtt/10:
		m.w.exceptions[crossed] = true // their tokens are neighbours, and both requests were on their way at once
	case u.passedInFlight(earlier):
		m.w.exceptions[crossed] = true
	default:
		u.fail(rateOrder, "was admitted %v before %v", earlier.waited-u.waited, earlier.call)
	}
}

// atHead returns when the waiters ahead of u in its client had all gone.
func (u *use) atHead() time.Duration {
	at := u.link.connected(u.began)
	for _, other := range u.meter.uses {
		// One that waits for several parts can be in this queue at any time while it runs.
		if other != u && other.client == u.client && other.style == waits && (other.began <= u.began || other.weight > 0 && other.began <= u.waited) {
			if at = max(at, other.waited); !other.admitted() {
				at = max(at, other.settled)
			}
		}
	}
	return at
}

// checkAwake checks that u did not sleep on while the bucket had room for it.
func (u *use) checkAwake() {
	limit := pollPeriod + staleness + u.w.skew + 3*u.link.stepLimit()
	if !u.w.spends() && u.w.traffic != serial {
		limit = pollPeriod + staleness + u.w.skew + u.link.stepLimit()
	}
	if room := u.meter.longestRoom(u.atHead(), u.waited, u.n); room > limit {
		u.fail(rateOrder, "slept for %v while the bucket had room for it", room)
	}
}

// checkNotStarved checks that u waited only for tokens that were spent before it
// could reserve its own, however many smaller calls came later.
func (u *use) checkNotStarved() {
	m, head := u.meter, u.atHead()
	reserved := head + u.link.stepLimit()
	if reserved >= u.waited || m.did(u.began, u.waited, pause, reset) {
		return
	}
	_, used := m.storedRange(u.began, reserved)
	due := reserved + refill(u.rate, max(0, used+float64(u.n-u.rate.Burst))) + u.w.skew + 2*u.link.rtt + promptly
	if u.waited > due && min(u.ctxEnds, u.began+u.maxWait) > due+u.link.rtt {
		if u.mayTakeAgain() {
			m.w.exceptions[tookAgain] = true
			return
		}
		u.fail(rateOrder, "was still waiting, though its tokens were due by %v", due)
	}
}

// mayTakeAgain reports whether the look for a pause can make u so late that the
// bucket has refilled its tokens. It then has to take new ones.
func (u *use) mayTakeAgain() bool {
	return u.link.rtt > staleness/2 && u.link.rtt > refill(u.rate, float64(u.rate.Burst))
}
