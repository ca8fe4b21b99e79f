package redisstore

import (
	"context"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/tasks"
)

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	text, ttl := s.mutexText, s.ttl
	if c.Limit != 1 || c.Value != "" || c.Candidate {
		text = s.encode(c)
	}
	if c.Try {
		ttl = "-" + ttl
	}
	p, err := s.locate(c.ID, backend.ErrBusy, func() (Reply, error) {
		return s.apply(ctx, change{hash: s.queues.Of(c.Key), field: s.field(c.ID), text: text, ttl: ttl})
	})
	if p.Granted && s.Replicas > 0 {
		err = s.confirm(ctx, c.Ref, p.Seq)
	}
	return p.Seq, p.Granted, err
}

// locate makes a request that reports the state of a claim. It returns ifAbsent
// if the claim is not in the queue. For a claim that waits, it tells the inbox
// to expect a grant.
func (s *session) locate(id uint64, ifAbsent error, request func() (Reply, error)) (p backendkit.Place, _ error) {
	asOf := s.inbox.clock.Load()
	reply, err := request()
	if err != nil || reply.IsInt {
		seq, err := integer(reply, err)
		return backendkit.Place{Seq: seq, Granted: seq != 0}, ifZero(ifAbsent, seq, err)
	}
	pair := reply.Items // the sequence number, and the ms until a claim ahead may expire
	if len(pair) != 2 {
		return p, errReply
	}
	s.inbox.expect(id, asOf, time.Now().Add(time.Duration(min(pair[1].Int+1, 1<<32))*time.Millisecond))
	return backendkit.Place{Seq: pair[0].Int}, nil
}

// A waiter is one call of Wait.
type waiter struct {
	*session
	claim  backend.Ref
	ticket *ticket
	sub    *subscription
	wake   backendkit.Backstop[struct{}]
	retry  time.Duration // the next pause between polls while there is no subscription
	pushed int64         // the sequence number, once the grant has been pushed
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	t := s.inbox.await(c.ID)
	defer s.inbox.drop(c.ID)
	nudge := func() { tasks.Nudge(t.wake) }
	sub := s.inbox.listen(s.grantChannel(c.Key), true, &nudge)
	defer s.inbox.leave(sub, &nudge)
	w := waiter{session: s, claim: c.Ref, ticket: t, sub: sub, wake: backendkit.Backstop[struct{}]{Events: t.wake}, retry: 2 * time.Millisecond}
	seq, err := backendkit.Wait(ctx, backendkit.Place{}, w.pause, w.reread)
	if err == nil && s.Replicas > 0 {
		err = s.confirm(ctx, c.Ref, seq)
	}
	return seq, err
}

func (w *waiter) pause(ctx context.Context, _ backendkit.Place) error {
	for {
		w.inbox.mu.Lock()
		t, subscribed := *w.ticket, w.sub.since
		w.inbox.mu.Unlock()
		if w.pushed = t.seq; w.pushed != 0 || subscribed > t.asOf {
			return nil // the grant has come, or may have been missed
		}
		// Poll even with a subscription. A push can be lost without a sign, and
		// its sender may lack the right to publish.
		wait := min(time.Until(t.due), w.cfg.TTL/4, time.Second)
		if subscribed == 0 {
			wait, w.retry = min(wait, w.retry), min(2*w.retry, 50*time.Millisecond)
		}
		if _, poll, err := w.wake.Wait(ctx, wait); poll || err != nil {
			return err
		}
	}
}

func (w *waiter) reread(ctx context.Context) (backendkit.Place, error) {
	if w.pushed != 0 {
		return backendkit.Place{Seq: w.pushed, Granted: true}, nil
	}
	return w.locate(w.claim.ID, backend.ErrGone, func() (Reply, error) {
		return w.conn.Eval(ctx, pollScript, w.queues.Of(w.claim.Key), w.field(w.claim.ID))
	})
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	sole := r.Seq != 0 && r.Seq%2 == 0 // see lua/change.lua
	removed, err := integer(s.apply(ctx, change{hash: s.queues.Of(r.Key), field: s.field(r.ID), sole: sole}))
	return ifZero(backend.ErrGone, removed, err)
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	removed, err := s.conn.EvalInt(ctx, evictScript, s.queues.Of(key), strconv.FormatInt(seq, 10))
	return ifZero(backend.ErrGone, removed, err)
}

// ifZero returns failure if a command succeeded and answered 0, and otherwise err.
func ifZero(failure error, n int64, err error) error {
	if err == nil && n == 0 {
		return failure
	}
	return err
}
