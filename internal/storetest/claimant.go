package storetest

import (
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A Claimant makes claims on the key "k" through a session, with no engine in between.
type Claimant struct {
	backend.Session
	t    *testing.T
	last uint64
}

// NewClaimant opens a session in a namespace of the store at url.
func NewClaimant(t *testing.T, url, namespace string) *Claimant {
	t.Helper()
	scheme, _, _ := strings.Cut(url, ":")
	b, err := backend.Lookup(scheme)(t.Context(), url)
	Check(t, err)
	t.Cleanup(func() { b.Close() })
	s, err := b.Open(t.Context(), backend.Config{Namespace: namespace, TTL: time.Hour, Log: func(string) {}})
	Check(t, err)
	t.Cleanup(s.Close)
	return &Claimant{Session: s, t: t}
}

// Join enqueues a new claim, and checks whether it is granted.
func (c *Claimant) Join(weight, limit int64, want bool) backend.Claim {
	c.t.Helper()
	c.last++
	return c.Place(backend.Claim{Ref: backend.Ref{Key: "k", ID: c.last}, Weight: weight, Limit: limit}, want)
}

// Place enqueues claim, which may be there already, and checks whether it is granted.
func (c *Claimant) Place(claim backend.Claim, want bool) backend.Claim {
	c.t.Helper()
	seq, granted, err := c.Enqueue(c.t.Context(), claim)
	if Check(c.t, err); granted != want {
		c.t.Fatalf("claim %d, for %d of %d: granted is %t", claim.ID, claim.Weight, claim.Limit, granted)
	}
	claim.Seq = seq
	return claim
}

// Leave removes claim.
func (c *Claimant) Leave(claim backend.Claim) {
	c.t.Helper()
	Check(c.t, c.Remove(c.t.Context(), claim.Ref))
}

// Await returns a channel that gets the outcome of Wait.
func (c *Claimant) Await(claim backend.Claim) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.Wait(c.t.Context(), claim)
		done <- err
	}()
	return done
}
