package backendtest

import (
	"errors"
	"time"

	"github.com/dsync-go/dsync/backend"
)

var expiryTests = suite{timed: []test{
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

func expiredClaimsAreNotListed(e *env) {
	c, s := e.client(), e.session()
	s.enqueue(exclusive(1), true)
	e.lists(c, "", key)
	s.close()
	e.await("the key to go", func() bool { return len(e.keys(c, "")) == 0 })
	equal(e, "claims", len(e.queue()), 0)
}
