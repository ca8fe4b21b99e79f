package sim

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

// bareMeter returns a meter on a store that spends, and a way to add calls of one client that succeeded.
func bareMeter() (*meter, func(a action, n int, began, ended time.Duration) *use) {
	w := &world{server: &server{}, exceptions: make(map[exception]bool)}
	c := &client{w: w, link: &link{w: w, rtt: 10 * ms}}
	m := &meter{w: w, key: "k", rates: []dsync.Rate{{N: 1, Per: time.Second, Burst: 1}}}
	return m, func(a action, n int, began, ended time.Duration) *use {
		u := &use{call: &call{client: c, began: began, waited: ended, ended: ended}, meter: m, action: a, rate: m.rates[0], n: n, settled: ended}
		u.style = waits
		m.uses = append(m.uses, u)
		return u
	}
}

// The two waiters began 5 s apart, and the refusal came 5 s after that. It is another call's.
func TestUnrelatedRefusalDoesNotExcuseOvertaking(t *testing.T) {
	m, add := bareMeter()
	earlier, later := add(spend, 1, 0, time.Minute), add(spend, 1, 5*time.Second, 20*time.Second)
	if later.checkOrder(earlier); len(m.w.violations) != 1 {
		t.Fatalf("with no refusal, the check found %v", m.w.violations)
	}
	m.w.server.steps = []landedStep{{at: 10 * time.Second, client: later.client, Step: backend.Step{Key: "k", Action: backend.Take, Count: 1}}}
	if later.checkOrder(earlier); len(m.w.violations) != 2 {
		t.Error("the check let a waiter overtake another by 40 s")
	}
}

// New callers can start beside the waiters, so the excess is at most the waiters' tokens.
func TestLateCreditExcusesOnlyTheWaitersTokens(t *testing.T) {
	m, add := bareMeter()
	add(spend, 1, 0, 2*time.Second)
	add(credit, 100, time.Second, time.Second+10*ms)
	if n := m.lateCredits(2 * time.Second); n > 1 {
		t.Errorf("a waiter for 1 token excuses an excess of %v", n)
	}
}
