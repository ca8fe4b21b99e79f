package dsync

import (
	"context"
	"errors"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// doubtTTLs is for how many TTLs the client tries to remove a claim, and then
// watches for a doubtful one to turn up. A claim that outlasts both is not
// renewed, on a store that renews claim by claim, and is reported by Renew on
// any other.
const doubtTTLs = 2

// discard has a claim that is neither pending nor held removed in the
// background. The caller holds the client's mutex.
func (cl *claim) discard() {
	q := cl.queue
	cl.state = leaving
	if q.leaving == nil {
		q.leaving = make(map[*claim]struct{})
	}
	q.leaving[cl] = struct{}{}
	switch {
	case !cl.pursued:
		q.client.spawn(cl.remove)
	case cl.interrupt != nil:
		cl.interrupt()
	}
}

// remove takes a leaving claim out of the store, riding out errors. The caller
// does not hold the client's mutex.
func (cl *claim) remove() {
	c := cl.queue.client
	retry := newBackoff(c.ttl)
	for giveUp := time.Now().Add(doubtTTLs * c.ttl); c.removals.take(c.life); {
		ctx, cancel := c.attempt()
		err := cl.session.Remove(ctx, cl.Ref)
		cancel()
		c.removals.give()

		c.mu.Lock()
		if removalFinal(err) || time.Now().After(giveUp) {
			cl.retire()
		}
		done := cl.state == removed
		c.mu.Unlock()
		if done || !retry.wait(c.life) {
			return
		}
	}
}

// release is remove for a holder that waits for the outcome: it makes attempts
// until ctx ends, and leaves any more to the background. The caller does not
// hold the client's mutex.
func (cl *claim) release(ctx context.Context) error {
	c := cl.queue.client
	err := cl.session.Remove(ctx, cl.Ref)
	for retry := newBackoff(c.ttl); !removalFinal(err) && retry.wait(ctx); {
		if err = cl.session.Remove(ctx, cl.Ref); errors.Is(err, backend.ErrGone) {
			err = nil // an earlier attempt got through
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if removalFinal(err) {
		cl.retire()
	} else if cl.state == leaving {
		cl.discard()
	}
	return err
}

// removalFinal reports whether there is no point in calling Remove again.
func removalFinal(err error) bool {
	return err == nil || errors.Is(err, backend.ErrGone) || errors.Is(err, backend.ErrExpired) || backend.IsPermanent(err)
}

// retire records that the claim is out of the store. The caller holds the
// client's mutex.
func (cl *claim) retire() {
	if cl.state == removed {
		return
	}
	q, c := cl.queue, cl.queue.client
	cl.state = removed
	cl.gone.fire()
	if cl.doubtful {
		cl.until = time.Now().Add(doubtTTLs * c.ttl)
	} else {
		delete(c.claims, cl.ID)
	}
	if c.active--; c.active == 0 {
		c.drained.fire()
	}
	delete(q.leaving, cl)
	q.claims--
	q.closeIfIdle()
}

// forget is retire with no watch kept for a late request.
func (cl *claim) forget() {
	cl.retire()
	delete(cl.queue.client.claims, cl.ID)
}

// departures returns an event for each claim on the key that is being removed
// in the background.
func (q *queue) departures() (events []<-chan struct{}) {
	for cl := range q.leaving {
		events = append(events, cl.gone.wait())
	}
	return events
}
