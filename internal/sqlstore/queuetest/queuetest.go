// Package queuetest checks the SQL backends on queues that are longer than the part
// which a client reads.
package queuetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore/pooltest"
	"github.com/dsync-go/dsync/internal/storetest"
)

// Long is a number of claims that no lone claim's window has room for.
const Long = 70

// Run runs the checks on b, whose database is db.
func Run(t *testing.T, db *sql.DB, b backend.Backend) {
	for name, check := range map[string]func(*testing.T, *sql.DB, backend.Backend){
		"a writer out of sight keeps readers out":  writerOutOfSight,
		"a tally adds up with the claims after it": tallyAddsUp,
		"a tally keeps the smallest limit":         tallyKeepsLimit,
		"a tally counts the claims that have left": tallyAfterRemovals,
		"a tally ignores a number that is reused":  tallyAfterRestore,
		"a window reaps an expired session":        windowReaps,
	} {
		t.Run(name, func(t *testing.T) { check(t, db, b) })
	}
}

// A Client is a session that adds claims to one key.
type Client struct {
	backend.Session
	t      *testing.T
	Claims []backend.Claim // all that it has added, in order
}

// NewClient returns a client of b, in a namespace of the test's own.
func NewClient(t *testing.T, b backend.Backend) *Client {
	return &Client{Session: pooltest.Session(t, b, 10*time.Minute), t: t}
}

// Add adds n claims, one at a time, and checks whether each is granted. It returns the last.
func (c *Client) Add(n int, weight, limit int64, want bool) (claim backend.Claim) {
	c.t.Helper()
	for range n {
		claim = backend.Claim{Ref: backend.Ref{Key: "k", ID: uint64(len(c.Claims) + 1)}, Weight: weight, Limit: limit}
		seq, granted, err := c.Enqueue(c.t.Context(), claim)
		if err != nil || granted != want {
			c.t.Fatalf("Enqueue of claim %d, with weight %d of %d, returned %t, %v", claim.ID, weight, limit, granted, err)
		}
		claim.Seq = seq
		c.Claims = append(c.Claims, claim)
	}
	return claim
}

// Drop removes the claims.
func (c *Client) Drop(claims ...backend.Claim) {
	c.t.Helper()
	for _, claim := range claims {
		storetest.Check(c.t, c.Remove(c.t.Context(), claim.Ref))
	}
}

// waits checks that Wait does not grant the claim.
func (c *Client) waits(claim backend.Claim) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := c.Wait(ctx, claim); !errors.Is(err, context.DeadlineExceeded) {
		c.t.Fatalf("Wait for claim %d returned %v", claim.ID, err)
	}
}

// gets checks that Wait grants the claim.
func (c *Client) gets(claim backend.Claim) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), 20*time.Second)
	defer cancel()
	if seq, err := c.Wait(ctx, claim); err != nil || seq != claim.Seq {
		c.t.Fatalf("Wait for claim %d returned %d, %v", claim.ID, seq, err)
	}
}

func writerOutOfSight(t *testing.T, _ *sql.DB, b backend.Backend) {
	c := NewClient(t, b)
	writer := c.Add(1, 1, 1, true)
	last := c.Add(Long, 1, backend.Unlimited, false)
	c.waits(last)
	c.Drop(writer)
	c.gets(last)
}

func tallyAddsUp(t *testing.T, _ *sql.DB, b backend.Backend) {
	const size = 1000
	c, other := NewClient(t, b), NewClient(t, b)
	heavy := other.Add(1, size-Long-6, size, true)
	c.Add(Long, 1, size, true)
	other.Add(1, 5, size, true)
	c.Add(1, 1, size, true)
	last := c.Add(1, 1, size, false)
	c.waits(last)
	other.Drop(heavy)
	c.gets(last)
}

func tallyKeepsLimit(t *testing.T, _ *sql.DB, b backend.Backend) {
	c := NewClient(t, b)
	small := c.Add(1, 1, Long+1, true)
	c.Add(Long, 1, 1000, true)
	c.Drop(c.Add(1, 1, 1000, false), small)
	c.Add(2, 1, 1000, true)
}

func tallyAfterRemovals(t *testing.T, _ *sql.DB, b backend.Backend) {
	const size = Long + 10
	c := NewClient(t, b)
	c.Add(Long, 1, size, true)
	c.Drop(c.Add(1, 7, size, true))
	c.Add(10, 1, size, true)
	c.Drop(c.Add(1, 1, size, false), c.Claims[1])
	c.Add(1, 1, size, true)
	c.Drop(c.Claims[0]) // the tally cannot see this one leave
	c.Add(1, 1, size, true)
	c.Add(1, 1, size, false)
}

// tallyAfterRestore gives the numbers that a tally knows to another session's claims,
// of which the first fills the key.
func tallyAfterRestore(t *testing.T, db *sql.DB, b backend.Backend) {
	const size = 1000
	c, other := NewClient(t, b), NewClient(t, b)
	last := c.Add(Long, 1, size, true)
	own := other.Add(1, 1, size, true)
	var session int64
	storetest.Check(t, db.QueryRowContext(t.Context(), fmt.Sprint("SELECT session FROM dsync_claims WHERE seq = ", own.Seq)).Scan(&session))
	exec(t, db, fmt.Sprintf("UPDATE dsync_claims SET session = %d, id = id + 1000 WHERE seq BETWEEN %d AND %d", session, c.Claims[0].Seq, last.Seq))
	exec(t, db, fmt.Sprintf("UPDATE dsync_claims SET weight = weight_limit WHERE seq = %d", c.Claims[0].Seq))
	c.Add(1, 1, size, false)
}

func windowReaps(t *testing.T, db *sql.DB, b backend.Backend) {
	c, crashed := NewClient(t, b), NewClient(t, b)
	head := crashed.Add(1, 1, 1, true)
	crashed.Add(20, 1, 1, false)
	last := c.Add(1, 1, 1, false)
	exec(t, db, fmt.Sprintf("UPDATE dsync_sessions SET expires = 1 WHERE id = (SELECT session FROM dsync_claims WHERE seq = %d)", head.Seq))
	c.gets(last)
}

func exec(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	storetest.Check(t, err)
}
