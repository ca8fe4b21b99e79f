package engine

import (
	"fmt"
	"slices"
	"time"
)

// A state is a step in the life of a claim. A claim only moves down this list.
type state uint8

const (
	enqueuing state = iota // The store has not yet confirmed the claim.
	waiting                // It is in the store, behind claims that keep it out.
	held                   // It is granted, and a lease uses it.
	lost                   // Its lease is lost. It stays, to give the holder time to stop.
	releasing              // Release is removing it, on the caller's goroutine.
	leaving                // It is being removed in the background.
	watched                // It is out of the store, but a late request could put it back.
	removed                // The engine has forgotten it.
)

// transitions lists every move that a claim can make, with its reason. Besides
// these, a claim in any state but held is removed when its session expires.
var transitions = [removed + 1][]state{
	enqueuing: {
		waiting, // The store put it behind others.
		held,    // The store granted it at once.
		leaving, // Its waiter gave up, its deadline passed, or it failed for good.
		removed, // The store refused a try, and so never had it.
	},
	waiting: {
		held,    // Those ahead of it left.
		leaving, // Its waiter gave up or got a hand-off, it was evicted, or its deadline passed.
	},
	held: { // A hand-off changes the lease, and the claim stays held.
		releasing, // Its holder released it.
		lost,      // It was evicted or held for too long, its deadline passed, or its session expired.
	},
	lost: {
		releasing, // Its holder released it.
		leaving,   // Its holder has had time to stop.
	},
	releasing: {
		leaving,          // The store did not answer.
		watched, removed, // The store answered. See afterRemoval.
	},
	leaving: {
		watched, removed, // The store answered, the engine stopped asking, or it was never sent.
	},
	watched: {
		removed, // No late request came in time, or one did and a new claim stands for it.
	},
}

// pending reports whether a claim in this state is still to be granted.
func (s state) pending() bool { return s <= waiting }

// active reports whether a claim in this state may take up a place in a queue.
func (s state) active() bool { return s <= leaving }

// become moves the claim to another state. Nothing else changes a claim's
// state, or the counts and lists that follow from it.
func (cl *claim) become(next state) {
	q, e, prev := cl.queue, cl.queue.engine, cl.state
	if expiry := next == removed && prev != held && prev != removed; !expiry && !slices.Contains(transitions[prev], next) {
		panic(fmt.Sprintf("dsync: internal error: a claim on key %q cannot go from state %d to %d", cl.Key, prev, next))
	}
	cl.state = next

	switch {
	case prev.pending() && !next.pending():
		i := slices.Index(q.pending, cl)
		q.pending = slices.Delete(q.pending, i, i+1)
		if cl.interrupt != nil {
			cl.interrupt()
		}
	case prev == held:
		q.held--
	case prev == leaving:
		delete(q.leaving, cl)
		if !cl.unsent {
			e.enqueues.owed--
		}
	}

	switch next {
	case held:
		q.held++
		q.exclusive = cl.Limit == 1
	case lost:
		// The link may heal this instant. Removing the claim at once would then
		// admit a successor before the holder has had time to stop.
		time.AfterFunc(lossLead(cl.session.longest), cl.leaveIfLost)
	case leaving:
		if q.leaving == nil {
			q.leaving = make(map[*claim]struct{})
		}
		q.leaving[cl] = struct{}{}
		if !cl.unsent {
			e.enqueues.owed++
		}
		if !cl.pursued { // otherwise the goroutine that pursues it removes it
			e.spawn(cl.remove)
		}
	case watched:
		cl.until = time.Now().Add(doubtTTLs * e.TTL)
	case removed:
		delete(e.claims, cl.ID)
	}

	if prev.active() && !next.active() {
		cl.gone.Fire()
		q.claims--
		q.closeIfIdle()
		if e.active--; e.active == 0 {
			e.drained.Fire()
		}
	}
}

// afterRemoval returns the state of a claim that has been taken out of the store.
func (cl *claim) afterRemoval() state {
	if cl.doubtful {
		return watched
	}
	return removed
}

// leaveIfLost takes the mutex itself.
func (cl *claim) leaveIfLost() {
	e := cl.queue.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if cl.state == lost {
		cl.become(leaving)
	}
}

// lose gives up a claim that the store no longer has, or may soon drop. A
// holder is told, and a waiter joins the queue again with a new claim.
func (cl *claim) lose(why error) {
	switch {
	case cl.state.pending():
		cl.become(leaving)
		cl.queue.advance()
	case cl.state == held:
		cl.become(lost)
		cl.lease.lose(why)
	}
}
