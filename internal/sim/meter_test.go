package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

const (
	// staleness is how old the state may be that a client acts on.
	staleness = 100 * ms

	// A share is at most what a rate refills in longestShare, and is charged as of
	// at most shareLead later.
	longestShare = 500 * ms
	shareLead    = time.Second
)

// A meter is the record of one rate's key.
type meter struct {
	w     *world
	key   string
	rates []dsync.Rate // those that callers use

	// The world's mutex guards the rest.
	uses   []*use
	stored []storedRate
}

func newMeter(w *world, key string, rates ...dsync.Rate) *meter {
	m := &meter{w: w, key: key, rates: slices.Compact(rates)}
	w.meters = append(w.meters, m)
	return m
}

type action string

const (
	spend  action = "spend"
	charge action = "Adjust(+)"
	credit action = "Adjust(-)"
	pause  action = "Pause"
	reset  action = "Reset"
	look   action = "Status"
)

// A use is what one call does to one meter.
type use struct {
	*call
	meter  *meter
	action action
	rate   dsync.Rate
	n      int
	pause  time.Duration
	parts  []*use            // all of the call's, with the receiver's first
	status *dsync.RateStatus // nil if the call gave no valid one

	settled time.Duration // the last time at which it can have changed the bucket
}

func (u *use) String() string {
	if u.action == pause {
		return fmt.Sprintf("a pause of %v at %v", u.pause, u.rate)
	}
	return fmt.Sprintf("%s %d of %q at %v", u.action, u.n, u.meter.key, u.rate)
}

func (u *use) fail(p promise, format string, args ...any) {
	u.w.fail(p, u.waited, u.client, u.meter.key, "%s (%v) %s", u.call, u, fmt.Sprintf(format, args...))
}

// saw keeps a status if it is valid, and passes err on.
func (u *use) saw(status dsync.RateStatus, err error) error {
	if _, refused := errors.AsType[*dsync.RateError](err); err == nil || refused {
		u.status = &status
	}
	return err
}

// recordUse adds a call that has ended to the meters of its parts.
func recordUse(c *call, parts ...*use) {
	c.w.locked(func() {
		for _, u := range parts {
			u.call, u.parts, u.meter.uses = c, parts, append(u.meter.uses, u)
		}
	})
}

func (u *use) admitted() bool { return u.action == spend && (u.result.ok() || len(u.holdings) > 0) }

// refusal returns the call's RateError if that names this part.
func (u *use) refusal() *dsync.RateError {
	if r := u.result.refusal; r != nil && r.Key == u.meter.key {
		return r
	}
	return nil
}

// tokens returns how many tokens r refills in d.
func tokens(r dsync.Rate, d time.Duration) float64 { return float64(d) * float64(r.N) / float64(r.Per) }

// refill returns how long r takes to refill n tokens.
func refill(r dsync.Rate, n float64) time.Duration {
	return time.Duration(n * float64(r.Per) / float64(r.N))
}

// extremes returns the least and the greatest of the callers' rates and bursts.
func (m *meter) extremes() (least, greatest dsync.Rate) {
	a, b := m.rates[0], m.rates[len(m.rates)-1]
	return dsync.Rate{N: min(a.N, b.N), Per: a.Per, Burst: min(a.Burst, b.Burst)}, dsync.Rate{N: max(a.N, b.N), Per: a.Per, Burst: max(a.Burst, b.Burst)}
}

// shared reports whether clients may take shares of the rate.
func (m *meter) shared() bool {
	_, greatest := m.extremes()
	return !m.w.spends() && tokens(greatest, longestShare) >= 1 && (!m.w.traffic.calm() || tokens(greatest, 4*m.w.longestTrip()) >= 1)
}

// did reports whether one of those actions can have reached the bucket in that time.
func (m *meter) did(from, to time.Duration, actions ...action) bool {
	return slices.ContainsFunc(m.uses, func(u *use) bool {
		return u.began <= to && u.settled >= from && slices.Contains(actions, u.action)
	})
}

// stepLimit returns how long one step on a bucket may take on a healthy link.
func (l *link) stepLimit() time.Duration {
	switch {
	case l.w.spends():
		return l.rtt + promptly
	case l.w.traffic == serial:
		return 5*l.rtt + promptly // a swap that is out of date, a load, and a swap of each cell
	}
	// A client can lose many races, and stand back for others, before it has the turn.
	return 2*answerLimit + 30*l.w.longestTrip()
}

// settle works out until when each call can have changed the bucket.
func (m *meter) settle() {
	slices.SortStableFunc(m.uses, func(a, b *use) int { return cmp.Compare(a.began, b.began) })
	for _, u := range m.uses {
		done := u.result.ok() || u.admitted()
		if u.settled = u.waited; !done || len(u.parts) > 1 {
			u.settled = u.link.connected(u.settled) + 2*u.link.stepLimit() // a step in flight, and one that undoes it
		}
		if once := u.action == credit || u.action == reset; !u.link.healthy(u.began, u.settled) && (!done || !once) {
			u.settled += longestHang + 3*answerLimit
		}
	}
}

func (m *meter) check() {
	m.settle()
	m.checkBound()
	m.checkPauses()
	m.checkAnswers()
	m.checkWaiters()
	m.checkRefunds()
}

// An exception is a known way in which a rate falls short of its promise.
// The simulation counts the worlds in which each one shows.
type exception string

const (
	misreadCount exception = "two rates misread each other's count on a store that swaps"
	lateRefund   exception = "tokens that were given back out of order, or at another rate, included some refill"
	shareFirst   exception = "a waiter was served from a share before an earlier one of its client"
	crossed      exception = "two waiters of one client changed places on a slow link"
	tookAgain    exception = "a waiter on a slow link was late, and took new tokens"
	lateCredit   exception = "tokens that Adjust gave back were spent beside those of a sleeping waiter"
	sharedMoment exception = "waiters kept tokens through a pause that had been given back before it"
	hiddenReset  exception = "a waiter gave back tokens that a reset had returned, because a pause hid the reset"
	heldPart     exception = "calls bunched, because they held one part while they waited for another"
)

// miscounted reports a count of tokens that is wrong, unless two rates can have
// raced before then.
func (u *use) miscounted(p promise, format string, args ...any) {
	m := u.meter
	raced := func(a *use) bool {
		return a.began <= u.waited && a.action != look && (!a.link.healthy(a.began, a.settled) || a.closing <= a.settled+a.link.rtt ||
			slices.ContainsFunc(m.uses, func(b *use) bool {
				return b.rate != a.rate && b.began >= a.began && b.began <= a.settled+a.link.stepLimit()
			}))
	}
	if len(m.rates) > 1 && !m.w.spends() && (m.w.exceptions[misreadCount] || slices.ContainsFunc(m.uses, raced)) {
		m.w.exceptions[misreadCount] = true
		return
	}
	u.fail(p, format, args...)
}
