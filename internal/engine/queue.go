package engine

import (
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

const (
	// fewClaims is how many shared claims a client keeps waiting in the store
	// for one key. It keeps only one exclusive claim waiting.
	fewClaims = 4

	// While the store grants claims at once, each grant lets the client send one
	// more at a time, up to manyClaims. A crowd of readers is thus admitted in a
	// few round trips.
	manyClaims = 64
)

// A queue is a client's own first-in, first-out queue for one key, in front of
// the store's.
//
// Only the first few waiters have a claim in the store, and only while they all
// have the same shape. Those claims are interchangeable. They can be sent side
// by side, and whichever is granted goes to the waiter at the head.
type queue struct {
	engine *Engine
	key    string

	head, tail *waiter
	impatient  int // waiters that will not wait for a holder

	pending   []*claim            // one for each of the first waiters
	first     [1]*claim           // room for pending in the usual case
	leaving   map[*claim]struct{} // claims in that state
	held      int                 // claims in that state
	claims    int                 // active claims
	streak    int                 // claims granted since one had to wait
	exclusive bool                // the claim that is held excludes all others
	refusing  bool                // a claim was refused, and others sent with it are still pending

	keyHealth
}

func (e *Engine) queue(key string) *queue {
	q := e.queues[key]
	if q == nil {
		q = &queue{engine: e, key: key}
		q.pending = q.first[:0]
		e.queues[key] = q
	}
	return q
}

func (q *queue) closeIfIdle() {
	if q.head == nil && q.claims == 0 && q.engine.queues[q.key] == q {
		delete(q.engine.queues, q.key)
	}
}

// advance sends claims for as many waiters as it may.
func (q *queue) advance() {
	q.failImpatient()
	q.recall()
	if q.head == nil || !q.engine.usable() {
		q.closeIfIdle()
		return
	}
	// A refusal fails the waiters that are left over, so the first ones get their
	// answer only when no claim is pending. New claims must not put that off.
	if q.refusing = q.refusing && len(q.pending) > 0; q.refusing {
		return
	}
	for w := q.firstWithoutClaim(); w != nil && w.Shape == q.head.Shape && len(q.pending) < q.window(w.Shape); w = w.next {
		q.claimFor(w.Shape).pursue()
	}
}

func (q *queue) firstWithoutClaim() *waiter {
	w := q.head
	for range q.pending {
		w = w.next
	}
	return w
}

// window returns how many claims of shape s may be pending.
func (q *queue) window(s Shape) int {
	room := s.Limit / s.Weight
	if room == 1 {
		return 1
	}
	return max(fewClaims, int(min(int64(q.streak+1), manyClaims, room-int64(q.held))))
}

// heldAgainst reports whether the client's own leases are sure to keep out a
// claim of shape s.
func (q *queue) heldAgainst(s Shape) bool {
	return q.held > 0 && (q.exclusive || s.Limit == 1)
}

// has reports whether a pending claim is in state s.
func (q *queue) has(s state) bool {
	return slices.ContainsFunc(q.pending, func(cl *claim) bool { return cl.state == s })
}

func (q *queue) claimFor(s Shape) *claim {
	q.asking()
	q.engine.lastID++
	cl := q.addClaim(backend.Claim{
		Ref:    backend.Ref{Key: q.key, ID: q.engine.lastID},
		Weight: s.Weight, Limit: s.Limit, Value: s.Value, Try: s.Try, Candidate: s.Candidate, Member: s.Member,
	})
	cl.unsent = true
	return cl
}

// granted gives a claim that the store has granted to the first waiter.
func (q *queue) granted(cl *claim) {
	if cl.granted = time.Now(); !cl.granted.Before(cl.until) {
		cl.lose(errNotRenewed)
		return
	}
	if q.heldAgainst(q.head.Shape) {
		// The store can only have granted it after dropping the claims that we hold.
		for _, other := range q.engine.claims {
			if other.queue == q && other.state == held {
				other.lose(errVanished)
			}
		}
	}
	cl.become(held)
	q.streak++
	q.admit(cl)
	q.advance()
}

// blocked records that the store has put a claim behind conflicting ones.
func (q *queue) blocked(cl *claim) {
	cl.become(waiting)
	q.streak = 0
	q.advance()
}

// refused moves a claim that the store has refused to its next state. It fails
// the waiters that asked for the same before the claim was sent, and that have
// no other claim.
func (q *queue) refused(cl *claim, next state, err error) {
	s := q.head.Shape
	cl.become(next)
	for w := q.firstWithoutClaim(); w != nil && w.Shape == s && w.id < cl.ID; {
		behind := w.next
		q.finish(w, err)
		w = behind
	}
	q.streak, q.refusing = 0, true
	q.advance()
}

// handOff passes a held claim to the first waiter, and reports whether it could.
func (q *queue) handOff(cl *claim, now time.Time) bool {
	if q.head == nil || q.head.Shape != Exclusive || cl.Limit != 1 || cl.Candidate ||
		cl.handoffs == maxHandoffs || now.Sub(cl.granted) >= q.engine.Handoff {
		return false
	}
	cl.handoffs++
	q.admit(cl)
	if len(q.pending) > 0 && (q.head == nil || q.head.Shape != Exclusive) {
		q.pending[0].become(leaving) // it was the new holder's, and suits no other waiter
	}
	q.advance()
	return true
}

// admit makes the first waiter the holder of cl.
func (q *queue) admit(cl *claim) {
	cl.lease = q.head.lease
	cl.lease.claim, cl.lease.token = cl, Token(cl.Seq, cl.handoffs)
	q.finish(q.head, nil)
}
