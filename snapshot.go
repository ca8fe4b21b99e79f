package dsync

import (
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// A Snapshot is what one client holds and waits for. [Client.Inspect] shows the
// store's side: all clients, but only the first few waiters of each.
type Snapshot struct {
	// Held has the leases that are neither released nor lost, oldest first.
	Held []Activity

	// Waiting has the calls that wait for a lease or a rate, oldest first. That includes
	// calls such as TryAcquire, while they wait for the store's answer.
	Waiting []Activity

	// Renewed is when the last successful renewal was sent. A healthy client renews
	// every quarter of its TTL. It is zero before the first renewal.
	Renewed time.Time

	// RoundTrip is the slowest of the recent requests that the store answered. It is
	// zero before a session's first answer.
	RoundTrip time.Duration
}

// An Activity is one lease, or one call that waits.
type Activity struct {
	Operation

	// Token is the lease's fencing token. A waiting call has one only if it has got the
	// key but has not yet returned. A [Gate] may then be waiting for its rate. Lock and
	// RLock may be waiting for a goroutine that has lost its lease but not yet unlocked.
	Token Token

	// Since is when the caller got the lease, from the store or by a hand-off. For a
	// waiter, it is when the wait began.
	Since time.Time
}

// Snapshot returns what the client holds and waits for. It does no I/O, so it works
// during an outage and after Shutdown. Package dsynchttp serves it as a page.
//
// Snapshot does not stop the client while it reads a long list. A call that begins
// or ends meanwhile may be missing, but no call is listed twice.
func (c *Client) Snapshot() Snapshot {
	var s Snapshot
	s.Renewed, s.RoundTrip = c.engine.Contact()
	for _, activities := range []iter.Seq[engine.Activity]{c.engine.Activities(), c.rates.Activities()} {
		for a := range activities {
			list := &s.Waiting
			if a.Held {
				list = &s.Held
			}
			op := Operation{Primitive: a.Primitive, Key: a.Key, Label: a.Label, Shared: a.Shared}
			*list = append(*list, Activity{op, Token(a.Token), a.Since})
		}
	}
	for _, list := range [][]Activity{s.Held, s.Waiting} {
		slices.Reverse(list) // equal times stay in order of arrival
		slices.SortStableFunc(list, func(a, b Activity) int { return a.Since.Compare(b.Since) })
	}
	return s
}
