package engine

import (
	"context"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// renewClaims renews s, and brings the engine's claims in line with the store's.
// It takes the mutex itself.
func (e *Engine) renewClaims(ctx context.Context, s *Session) error {
	e.mu.Lock()
	// The time is read together with the list. A claim is thus either renewed, or
	// reaches the store after sent. Either way it lasts until sent plus a TTL.
	sent := time.Now()
	refs := make([]backend.Ref, 0, len(e.claims))
	for _, cl := range e.claims {
		cl.expected = cl.state == waiting || cl.state == held
		if !cl.unsent {
			refs = append(refs, cl.Ref)
		}
	}
	timeout := AnswerTimeout + e.TTL/5 // for the first renewal, when no lease is at stake
	if !s.sent.IsZero() {
		timeout = e.renewalTimeout(min(s.ttl, e.TTL), s.until.Sub(sent), len(refs))
	}
	e.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	renewal, err := s.Renew(ctx, refs)
	if err != nil {
		return err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session != s {
		return backend.ErrExpired
	}
	e.expire() // a reply that comes after the deadline revives nothing
	s.ttl, s.longest, s.sent = renewal.TTL, max(s.longest, renewal.TTL), sent
	s.until = sent.Add(s.ttl - max(lossLead(s.ttl), leastLead(s.longest)))
	e.lastRenewal = sent
	e.reconcile(s, renewal)
	e.expire()
	for _, q := range e.queues {
		q.advance() // for waiters that found no usable session
	}
	for _, ref := range renewal.Unsure {
		if cl := e.claims[ref.ID]; cl != nil && cl.state <= held {
			return errPartial
		}
	}
	return nil
}

// reconcile extends the claims that the store has renewed, loses those that it
// does not have, and removes those that it should not have.
func (e *Engine) reconcile(s *Session, renewal backend.Renewal) {
	for _, ref := range renewal.Live {
		switch cl := e.claims[ref.ID]; {
		case cl == nil: // It was just released, or its request landed very late.
			e.removeStray(ref, false)
		case cl.state == watched:
			cl.become(removed)
			e.removeStray(ref, true)
		case ref.Seq == 0 || ref.Seq == cl.Seq:
			cl.expected = false
		}
	}
	unsure := make(map[uint64]bool, len(renewal.Unsure))
	for _, ref := range renewal.Unsure {
		unsure[ref.ID] = true
	}
	for _, cl := range e.claims {
		switch {
		case cl.state == watched:
			if s.sent.After(cl.until) {
				cl.become(removed)
			}
		case unsure[cl.ID]:
		case cl.expected:
			cl.lose(errVanished)
		default:
			cl.until = s.until
		}
	}
}

// removeStray removes a claim that is in the store, but that no waiter wants.
func (e *Engine) removeStray(ref backend.Ref, doubtful bool) {
	cl := e.queue(ref.Key).addClaim(backend.Claim{Ref: ref})
	cl.doubtful = doubtful
	cl.become(leaving)
}

// expire loses the claims whose deadline has passed, and sets the alarm for the
// next deadline. The alarm depends on no request, so it fires while one hangs.
func (e *Engine) expire() {
	if e.session == nil {
		return
	}
	now, next := time.Now(), e.session.until
	for _, cl := range e.claims {
		switch {
		case cl.state > held:
		case !now.Before(cl.until):
			cl.lose(errNotRenewed)
		case cl.until.Before(next):
			next = cl.until
		}
	}
	switch {
	case !now.Before(next):
	case e.alarm != nil:
		e.alarm.Reset(next.Sub(now))
	default:
		e.alarm = time.AfterFunc(next.Sub(now), func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.expire()
		})
	}
}
