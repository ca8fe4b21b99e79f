package backendtest

import (
	"errors"
	"time"

	"github.com/dsync-go/dsync/backend"
)

var expiryTests = suite{quick: []test{expiryDrawsNearUnlessRenewed}, timed: []test{
	closingASessionFreesNothing,
	renewNeverRevivesAnExpiredClaim,
	expiredClaimsAreNotListed,
}}

func closingASessionFreesNothing(e *env) {
	e.queue()
	s := e.session()
	c := s.enqueue(exclusive(1), true)
	sent := time.Now()
	s.renew(c.Ref)
	s.close()
	e.clears(patience)
	if lasted := time.Since(sent); lasted < s.ttl-clockGrain {
		e.Fatalf("the claim lasted %v after a renewal for %v", lasted, s.ttl)
	}
}

// clockGrain allows for a store that keeps time in whole milliseconds.
const clockGrain = 2 * time.Millisecond

// Nothing looks at the key in between, so a store that expires lazily meets
// the dead claim for the first time in Renew.
func renewNeverRevivesAnExpiredClaim(e *env) {
	s := e.session()
	c := s.enqueue(exclusive(1), true)
	// A client library may keep its session alive for as long as it is connected.
	s.path.cut()
	time.Sleep(max(e.ttl, s.ttl) + 3*promptly/2)
	s.path.heal()
	e.await("the store to answer a renewal", func() bool {
		r, err := s.Renew(e.timeout(giveUp), []backend.Ref{c.Ref})
		if err == nil && len(r.Live) > 0 {
			e.Fatalf("Renew revived %+v", r.Live)
		}
		return err == nil && len(r.Unsure) == 0 || errors.Is(err, backend.ErrExpired)
	})
	equal(e, "claims", len(e.queue()), 0)
}

// A store may count in whole seconds, and round either way.
func expiryDrawsNearUnlessRenewed(e *env) {
	sent := time.Now()
	live, dead := e.session(), e.session()
	kept, left := shared(1), shared(1)
	kept.Value, left.Value = "live", "dead"
	kept = live.enqueue(kept, true)
	dead.enqueue(left, true)
	dead.close()
	expiries := func() map[string]time.Time {
		byValue := make(map[string]time.Time)
		for _, c := range e.queue() {
			if c.Expires.IsZero() && !e.store.ShowsExpiry {
				e.Skip("the store does not say when a claim expires")
			}
			if c.Expires.Before(sent.Add(min(live.ttl, dead.ttl)-time.Second)) || time.Until(c.Expires) > max(e.ttl, live.ttl)+time.Second {
				e.Fatalf("a claim that was made at %v with a TTL of %v expires at %v", sent, live.ttl, c.Expires)
			}
			byValue[c.Value] = c.Expires
		}
		equal(e, "claims", len(byValue), 2)
		return byValue
	}

	first := time.Until(expiries()["dead"])
	e.idle()
	e.await("the expiry to draw near", func() bool { return time.Until(expiries()["dead"]) < first-time.Second })
	live.renew(kept.Ref)
	if got := expiries(); got["live"].Sub(got["dead"]) < time.Second/2 {
		e.Fatalf("after only one claim was renewed, they expire at %v", got)
	}
}

func expiredClaimsAreNotListed(e *env) {
	c, s := e.client(), e.session()
	s.enqueue(exclusive(1), true)
	e.lists(c, "", key)
	s.close()
	e.await("the key to go", func() bool { return len(e.keys(c, "")) == 0 })
	equal(e, "claims", len(e.queue()), 0)
}
