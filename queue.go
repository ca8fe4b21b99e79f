package dsync

import (
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

const (
	// fewClaims is how many shared claims of one key a client keeps waiting in
	// the store. Of exclusive claims it keeps one.
	fewClaims = 4

	// While the store grants at once, each grant lets one more claim be under
	// way, up to manyClaims: so a crowd of readers fills in a few round trips.
	manyClaims = 64
)

// A queue is a client's own first-in, first-out queue for one key, in front of
// the store's. Its methods need the client's mutex held.
//
// Only the first few waiters are backed by a claim, and only while they all
// have the same shape. Those claims are thus interchangeable, so they can be
// sent side by side, and whichever is granted goes to the waiter at the head.
type queue struct {
	client *Client
	key    string

	head, tail *waiter
	tries      int // waiters that will not wait for a holder

	pending   []*claim            // enqueuing or waiting; one each for the first waiters
	first     [1]*claim           // room for pending in the usual case
	held      int                 // claims held
	exclusive bool                // the claim held excludes all others
	leaving   map[*claim]struct{} // being removed in the background
	claims    int                 // in any state but removed

	streak   int       // claims granted since one had to wait
	trouble  error     // why the last request failed, or nil
	troubled time.Time // when it did
}

func (c *Client) queue(key string) *queue {
	q := c.queues[key]
	if q == nil {
		q = &queue{client: c, key: key}
		q.pending = q.first[:0]
		c.queues[key] = q
	}
	return q
}

func (q *queue) closeIfIdle() {
	if q.head == nil && q.claims == 0 && q.client.queues[q.key] == q {
		delete(q.client.queues, q.key)
	}
}

// advance backs as many waiters with claims as it may.
func (q *queue) advance() {
	for q.head != nil && q.head.try && q.heldAgainst(q.head.shape) {
		q.dismiss(q.head, keyError(ErrBusy, q.key, nil))
	}
	if q.head == nil || !q.client.usable() {
		q.closeIfIdle()
		return
	}
	for w := q.unbacked(); w != nil && w.shape == q.head.shape && len(q.pending) < q.window(w.shape); w = w.next {
		q.addPending(w.shape).pursue()
	}
}

// unbacked returns the first waiter that has no claim, or nil.
func (q *queue) unbacked() *waiter {
	w := q.head
	for range q.pending {
		w = w.next
	}
	return w
}

// window returns how many claims of shape s may be pending.
func (q *queue) window(s shape) int {
	room := s.limit / s.weight
	if room == 1 {
		return 1
	}
	return max(fewClaims, int(min(int64(q.streak+1), manyClaims, room-int64(q.held))))
}

// heldAgainst reports whether the client's own leases are sure to keep out a
// claim of shape s.
func (q *queue) heldAgainst(s shape) bool {
	return q.held > 0 && (q.exclusive || s.limit == 1)
}

// stalled reports whether a waiter is known to be behind a conflicting claim.
func (q *queue) stalled() bool {
	return slices.ContainsFunc(q.pending, func(cl *claim) bool { return cl.state == waiting })
}

func (q *queue) addPending(s shape) *claim {
	c := q.client
	c.lastID++
	cl := c.addClaim(q, backend.Claim{
		Ref:    backend.Ref{Key: q.key, ID: c.lastID},
		Weight: s.weight, Limit: s.limit, Value: s.value, Try: s.try, Candidate: s.candidate,
	})
	q.pending = append(q.pending, cl)
	return cl
}

func (q *queue) dropPending(cl *claim) {
	i := slices.Index(q.pending, cl)
	q.pending = slices.Delete(q.pending, i, i+1)
}

// granted gives a claim that the store has granted to the first waiter.
func (q *queue) granted(cl *claim) {
	now := time.Now()
	if !now.Before(cl.until) {
		cl.lose(errNotRenewed)
		return
	}
	if q.heldAgainst(q.head.shape) {
		// The store can only have done this by dropping the claims we hold.
		for _, other := range q.client.claims {
			if other.queue == q && other.state == held {
				other.lose(errVanished)
			}
		}
	}
	q.dropPending(cl)
	cl.state, cl.since = held, now
	q.held++
	q.exclusive = cl.Limit == 1
	q.streak++
	q.admit(cl)
	q.advance()
}

// blocked records that the store has put a claim behind conflicting ones.
func (q *queue) blocked(cl *claim) {
	cl.state = waiting
	q.streak = 0
	for w := q.tail; q.tries > 0; {
		prev := w.prev
		if w.try {
			q.dismiss(w, keyError(ErrBusy, q.key, nil))
		}
		w = prev
	}
}

// refused fails the waiters for whom the store's refusal of cl is an answer:
// those who asked the same before it was sent, and whom no other claim backs.
// absent says that the store is sure not to have cl.
func (q *queue) refused(cl *claim, err error, absent bool) {
	s := q.head.shape
	q.dropPending(cl)
	for w := q.unbacked(); w != nil && w.shape == s && w.id < cl.ID; {
		next := w.next
		q.unlink(w)
		w.finish(err)
		w = next
	}
	q.streak = 0
	if absent {
		cl.retire()
	} else {
		cl.discard()
	}
	q.advance()
}

// handOff passes a held claim to the first waiter, if it may.
func (q *queue) handOff(cl *claim) bool {
	if q.head == nil || q.head.shape != exclusive || cl.Limit != 1 || cl.Candidate ||
		cl.handoffs == maxHandoffs || time.Since(cl.since) >= q.client.handoff {
		return false
	}
	cl.handoffs++
	q.admit(cl)
	if len(q.pending) > 0 && (q.head == nil || q.head.shape != exclusive) {
		spare := q.pending[0] // the new holder's, which nobody can take over
		q.dropPending(spare)
		spare.discard()
	}
	q.advance()
	return true
}

// admit makes the first waiter the holder of cl.
func (q *queue) admit(cl *claim) {
	w := q.head
	q.unlink(w)
	cl.lease = &w.lease
	w.lease.claim, w.lease.token = cl, newToken(cl.Seq, cl.handoffs)
	w.finish(nil)
}
