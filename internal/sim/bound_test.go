package sim

import (
	"slices"
	"time"
)

// decided returns the earliest time at which the call can have been found to be
// admitted. It acts on a reply that is fresh, apart from its time on the link.
func (u *use) decided() time.Duration {
	if u.rough || u.w.crowd {
		return u.began
	}
	return max(u.began, u.waited-staleness-u.link.rtt/2)
}

// earliest returns the first moment at which the call's tokens can count. The tokens of a
// share were granted before the call, and they lapse by the client's idea of the store's
// clock. That lags by the way back of a load, and by a swap of each cell.
func (u *use) earliest() time.Duration {
	if u.meter.shared() {
		return u.began - u.link.rtt*5/2
	}
	return u.began
}

// due is decided for the bound, which lets a waiter wake late by the time of a
// reply and of one more look, or by any time if it has to ride out a fault.
func (u *use) due() time.Duration {
	if u.rough || len(u.meter.rates) > 1 || !u.link.healthy(u.began, u.waited) || u.mayMissReset() {
		return u.earliest()
	}
	if u.w.spends() {
		return max(u.began, u.waited-u.link.rtt*3/2-promptly)
	}
	return max(u.earliest(), u.waited-4*u.link.rtt-promptly) // a load, a swap of each cell, and a look
}

// mayMissReset reports whether a Reset can have been hidden from the sleeping call: by
// a pause, or by others who reserved past its place before it looked. It then keeps its
// reservation, which adds to what the Reset gave.
func (u *use) mayMissReset() bool {
	m := u.meter
	return m.did(u.began, u.waited, reset) && (m.did(u.began, u.waited, pause) || slices.ContainsFunc(m.uses, func(r *use) bool {
		looked := r.ended + time.Second + 2*u.link.rtt
		if r.action != reset || r.settled < u.began || r.began > u.waited {
			return false
		}
		_, missing := m.storedRange(r.ended+1, looked)
		return missing > float64(u.rate.Burst) && refill(u.rate, missing-float64(u.rate.Burst)) >= u.waited-looked
	}))
}

// checkBound checks that the bucket had the tokens of every call that it admitted.
func (m *meter) checkBound() {
	// First, each call may count at any time while it ran. That holds in every world.
	// Then it must count close to when it returned, so that waiters cannot bunch up.
	for _, counted := range []func(*use) time.Duration{
		(*use).earliest,
		func(u *use) time.Duration {
			if len(u.parts) > 1 {
				return u.earliest()
			}
			return u.due()
		},
	} {
		switch u, excess := m.greatestExcess(counted); {
		case u == nil:
		case excess <= m.lateRefunds(u.waited)+rounding:
			m.w.exceptions[lateRefund] = true
			return
		case excess <= m.lateCredits(u.waited)+rounding:
			m.w.exceptions[lateCredit] = true
			return
		default:
			u.miscounted(rateBound, "was admitted, %.3f tokens over the bound", excess)
			return
		}
	}
	if u, _ := m.greatestExcess((*use).due); u != nil {
		m.w.exceptions[heldPart] = true
	}
}

// greatestExcess returns the call that went furthest over the bound, if any did.
func (m *meter) greatestExcess(counted func(*use) time.Duration) (worst *use, excess float64) {
	play, shared := m.bestCase(counted), m.shared()
	for _, u := range filter(m.uses, (*use).admitted) {
		over := play.leastUsed(u.waited, func(other *use) bool {
			if other.action == charge { // it does not delay tokens that are already reserved
				return other.ended < u.began && !shared
			}
			return other.waited <= u.waited
		}) - float64(play.rate.Burst)
		if over > max(excess, rounding) {
			worst, excess = u, over
		}
	}
	return worst, excess
}

// mayGiveBack reports whether the call can have taken tokens and returned them.
func (u *use) mayGiveBack() bool {
	return u.action == spend && (len(u.parts) > 1 || !u.admitted() && u.refusal() == nil)
}

// lateRefunds returns how many tokens too many the bucket can hold at a time. If
// two calls give theirs back out of order, the second can return what was refilled
// while it held them. So can a single call, if a faster rate did the refilling. A
// bucket that has been full since has lost those tokens again.
func (m *meter) lateRefunds(at time.Duration) (n float64) {
	_, greatest := m.extremes()
	givers := filter(m.uses, func(u *use) bool { return u.mayGiveBack() && m.fell(u.began, u.settled) })
	full := m.lastFull(at)
	for _, u := range givers {
		if u.began <= at && u.settled >= full && (len(m.rates) > 1 || slices.ContainsFunc(givers, func(other *use) bool {
			return other != u && other.began <= u.settled && other.settled >= u.began
		})) {
			n = max(n, min(float64(u.n), tokens(greatest, min(at, u.settled)-u.began)))
		}
	}
	return n
}

// lateCredits returns the tokens that Adjust has given back while waiters slept, up to the
// tokens of those waiters. They can keep their times, so the model sees their tokens spent only
// later. That counts until the bucket has been full since the model refilled them.
func (m *meter) lateCredits(at time.Duration) float64 {
	full := m.lastFull(at)
	sleptThrough := func(u, gift *use) bool {
		return gift.action == credit && gift.began <= at && u.style == waits && u.admitted() &&
			u.began <= gift.settled && u.waited > gift.began && u.waited+refill(u.rate, float64(u.n)) >= full
	}
	var given, kept int
	for _, u := range m.uses {
		if slices.ContainsFunc(m.uses, func(waiter *use) bool { return sleptThrough(waiter, u) }) {
			given += u.n
		}
		if slices.ContainsFunc(m.uses, func(gift *use) bool { return sleptThrough(u, gift) }) {
			kept += u.n
		}
	}
	return float64(min(given, kept))
}

// refundsAfterReset returns the tokens of waiters that began before a Reset, which the pause p
// followed, and that can have given them back after p. A bucket remembers only the pause.
func (m *meter) refundsAfterReset(p *use) (n float64) {
	for _, u := range m.uses {
		if u.style == waits && u.mayGiveBack() && u.settled >= p.began && m.did(u.began, p.ended, reset) {
			n += float64(u.n)
		}
	}
	return n
}

// checkPauses checks that nobody was admitted during a pause, and that the bucket
// was empty after it.
func (m *meter) checkPauses() {
	_, greatest := m.extremes()
	for _, p := range filter(m.uses, func(u *use) bool { return u.action == pause && u.result.ok() }) {
		resume := p.began + p.pause - m.w.skew
		after := filter(m.uses, func(u *use) bool { return u.admitted() && u.decided() > p.ended })
		slices.SortStableFunc(after, func(a, b *use) int { return int(a.waited - b.waited) })
		spent, first := p.rate.Burst-greatest.Burst, p.began // a pause uses up its own caller's Burst
		for _, u := range after {
			if m.did(p.began, u.waited, reset) || u.waited > resume+refill(greatest, float64(greatest.Burst))+time.Second {
				break
			}
			if u.waited < resume && u.began > p.ended+staleness || u.waited < resume && u.waited > p.ended+staleness && !u.rough && !m.w.crowd {
				u.fail(pausing, "was admitted %v after %v returned, and %v before its end", u.waited-p.ended, p.call, resume-u.waited)
				return
			}
			if u.waited < resume || u.mayMissReset() || u.decided() == u.began && u.began <= p.ended+staleness {
				continue
			}
			if len(m.rates) > 1 && m.refundsEnd(p) > p.settled {
				continue // at another rate, a refund cannot tell how much of it the pause has absorbed
			}
			spent, first = spent+u.n, min(first, u.began)
			switch refilled := tokens(greatest, u.waited-resume); {
			case float64(spent) <= refilled+rounding || m.did(first, u.waited, credit):
			case first < p.began && float64(spent) <= refilled+tokens(greatest, m.givenBack(first, p.ended))+rounding:
				m.w.exceptions[sharedMoment] = true
			case float64(spent) <= refilled+m.refundsAfterReset(p)+rounding:
				m.w.exceptions[hiddenReset] = true
			default:
				u.miscounted(pausing, "makes %d tokens since the end of %v, when only %.3f had refilled", spent, p.call, refilled)
				return
			}
		}
	}
}
