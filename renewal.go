package dsync

import (
	"context"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// renewClaims renews s, and reconciles the client's claims with the store's.
func (c *Client) renewClaims(ctx context.Context, s *session) error {
	c.mu.Lock()
	// The time is read together with the list, so a claim is either renewed or
	// reaches the store after sent: either way it lasts until sent plus a TTL.
	sent := time.Now()
	refs := make([]backend.Ref, 0, len(c.claims))
	for _, cl := range c.claims {
		if cl.state == removed && sent.After(cl.until) {
			cl.forget()
			continue
		}
		cl.expected = cl.state == waiting || cl.state == held
		refs = append(refs, cl.Ref)
	}
	timeout := renewalTimeout(min(s.ttl, c.ttl))
	timeout += min(timeout, time.Duration(len(refs))*renewalCost)
	if s.sent.IsZero() {
		timeout = max(timeout, answerTimeout) // no lease is at stake yet
	}
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	renewal, err := s.Renew(ctx, refs)
	if err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != s {
		return backend.ErrExpired
	}
	c.expire() // a reply that comes after the deadline revives nothing
	s.ttl, s.longest, s.sent = renewal.TTL, max(s.longest, renewal.TTL), sent
	s.until = sent.Add(s.ttl - max(lossLead(s.ttl), leastLead(s.longest)))
	c.reconcile(s, renewal)
	c.expire()
	for _, q := range c.queues {
		q.advance() // those who found no usable session
	}
	for _, ref := range renewal.Unsure {
		if cl := c.claims[ref.ID]; cl != nil && cl.state <= held {
			return errPartial
		}
	}
	return nil
}

// reconcile extends the claims that the store has renewed, gives up those that
// it has lost, and removes those that it should not have.
func (c *Client) reconcile(s *session, renewal backend.Renewal) {
	for _, ref := range renewal.Live {
		switch cl := c.claims[ref.ID]; {
		case cl == nil:
			// Most often just released; otherwise its request landed very late.
			c.addClaim(c.queue(ref.Key), backend.Claim{Ref: ref}).discard()
		case cl.state == removed:
			cl.forget()
			cl = c.addClaim(c.queue(ref.Key), backend.Claim{Ref: ref})
			cl.doubtful = true
			cl.discard()
		case ref.Seq == 0 || ref.Seq == cl.Seq:
			cl.expected = false
		}
	}
	unsure := make(map[uint64]bool, len(renewal.Unsure))
	for _, ref := range renewal.Unsure {
		unsure[ref.ID] = true
	}
	for _, cl := range c.claims {
		switch {
		case unsure[cl.ID] || cl.state == removed:
		case cl.expected:
			cl.lose(errVanished)
		default:
			cl.until = s.until
		}
	}
}

// expire gives up the claims whose deadline has passed, and sets the alarm for
// the next. The alarm depends on no request, so it fires while one hangs. The
// caller holds c.mu.
func (c *Client) expire() {
	if c.session == nil {
		return
	}
	now, next := time.Now(), c.session.until
	for _, cl := range c.claims {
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
	case c.alarm != nil:
		c.alarm.Reset(next.Sub(now))
	default:
		c.alarm = time.AfterFunc(next.Sub(now), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.expire()
		})
	}
}
