package zookeeper_test

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/storetest"
)

// A claimant makes claims on the key "k" through a session, with no engine in between.
type claimant struct {
	backend.Session
	t    *testing.T
	last uint64
}

func newClaimant(t *testing.T, url, namespace string) *claimant {
	t.Helper()
	b, err := backend.Lookup("zk")(t.Context(), url)
	storetest.Check(t, err)
	t.Cleanup(func() { b.Close() })
	s, err := b.Open(t.Context(), backend.Config{Namespace: namespace, TTL: time.Hour, Log: func(string) {}})
	storetest.Check(t, err)
	t.Cleanup(s.Close)
	return &claimant{Session: s, t: t}
}

// join enqueues a new claim, and checks whether it is granted.
func (c *claimant) join(weight, limit int64, want bool) backend.Claim {
	c.t.Helper()
	c.last++
	return c.enqueue(backend.Claim{Ref: backend.Ref{Key: "k", ID: c.last}, Weight: weight, Limit: limit}, want)
}

func (c *claimant) enqueue(claim backend.Claim, want bool) backend.Claim {
	c.t.Helper()
	seq, granted, err := c.Enqueue(c.t.Context(), claim)
	if storetest.Check(c.t, err); granted != want {
		c.t.Fatalf("claim %d, for %d of %d: granted is %t", claim.ID, claim.Weight, claim.Limit, granted)
	}
	claim.Seq = seq
	return claim
}

func (c *claimant) leave(claim backend.Claim) {
	c.t.Helper()
	storetest.Check(c.t, c.Remove(c.t.Context(), claim.Ref))
}

// wait returns a channel that gets the outcome of Wait.
func (c *claimant) wait(claim backend.Claim) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.Wait(c.t.Context(), claim)
		done <- err
	}()
	return done
}
