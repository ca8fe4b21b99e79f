package backendtest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

var sessionTests = suite{quick: []test{
	enqueueIsIdempotent,
	refusedTryLeavesNothing,
	absentClaimIsGone,
	claimIDsBelongToTheirSession,
	waitSeesAnEarlierGrant,
	waitNeverGrantsAClaimThatLeft,
	waitEndsWithItsContext,
	watchAnnouncesCandidates,
	describeNamesTheStore,
}}

// A session is used directly, with no client to renew it.
type session struct {
	backend.Session
	e      *env
	path   *path
	ttl    time.Duration // granted by the last renewal
	closed bool
}

func (e *env) session() *session {
	e.Helper()
	p := e.connect()
	raw, err := p.Backend.Open(e.timeout(patience), backend.Config{
		Namespace: e.namespace, Owner: "owner", TTL: e.ttl, Log: func(string) {},
	})
	e.ok(err)
	s := &session{Session: raw, e: e, path: p}
	e.Cleanup(s.close)
	s.renew()
	return s
}

func (s *session) close() {
	if !s.closed {
		s.closed = true
		s.Close()
	}
}

func exclusive(id uint64) backend.Claim {
	return backend.Claim{Ref: backend.Ref{Key: key, ID: id}, Weight: 1, Limit: 1}
}

func shared(id uint64) backend.Claim {
	c := exclusive(id)
	c.Limit = backend.Unlimited
	return c
}

// enqueue checks whether c is granted at once, and returns it with its Seq.
func (s *session) enqueue(c backend.Claim, wantGranted bool) backend.Claim {
	s.e.Helper()
	seq, granted, err := s.Enqueue(s.e.ctx, c)
	s.e.ok(err)
	equal(s.e, "granted", granted, wantGranted)
	if (granted || !s.e.store.Unordered) && (seq < 1 || seq > backend.MaxSeq) {
		s.e.Fatalf("sequence number %d is outside 1..MaxSeq", seq)
	}
	c.Seq = seq
	return c
}

// renew returns the live claims, sorted by ID.
func (s *session) renew(claims ...backend.Ref) []backend.Ref {
	s.e.Helper()
	r, err := s.Renew(s.e.ctx, claims)
	s.e.ok(err)
	if r.TTL <= 0 || len(r.Unsure) > 0 {
		s.e.Fatalf("a healthy store's renewal is %+v", r)
	}
	s.ttl = r.TTL
	return slices.SortedFunc(slices.Values(r.Live), func(a, b backend.Ref) int { return cmp.Compare(a.ID, b.ID) })
}

func (s *session) queue() []backend.Entry {
	s.e.Helper()
	entries, err := s.Queue(s.e.ctx, key)
	s.e.ok(err)
	return entries
}

// has checks that the queue is exactly these claims.
func (s *session) has(claims ...backend.Claim) {
	s.e.Helper()
	if got := s.queue(); !matches(got, claims) {
		s.e.Fatalf("the queue is %+v, want %+v", got, claims)
	}
}

func matches(entries []backend.Entry, claims []backend.Claim) bool {
	return slices.EqualFunc(entries, claims, func(e backend.Entry, c backend.Claim) bool {
		return e.Seq == c.Seq && e.Weight == c.Weight && e.Limit == c.Limit && e.Value == c.Value && e.Owner == "owner"
	})
}

func enqueueIsIdempotent(e *env) {
	s := e.session()
	try := exclusive(1<<63 - 1)
	try.Try = true
	held := s.enqueue(try, true)
	equal(e, "the repeated claim", s.enqueue(try, true), held)
	s.has(held)
	if e.store.Unordered {
		return
	}
	waiting := s.enqueue(exclusive(1<<63-2), false)
	equal(e, "the repeated claim", s.enqueue(exclusive(1<<63-2), false), waiting)
	s.has(held, waiting)
}

func refusedTryLeavesNothing(e *env) {
	a, b := e.session(), e.session()
	held := a.enqueue(exclusive(1), true)
	try := shared(1)
	try.Try = true
	_, _, err := b.Enqueue(e.ctx, try)
	e.is(err, backend.ErrBusy)
	a.has(held)
	equal(e, "live claims", len(b.renew(try.Ref)), 0)
	e.ok(a.Remove(e.ctx, held.Ref))
	a.has()
}

func absentClaimIsGone(e *env) {
	s := e.session()
	e.is(s.Remove(e.ctx, exclusive(1).Ref), backend.ErrGone)
	e.is(s.Evict(e.ctx, key, 1), backend.ErrGone)
	first := s.enqueue(exclusive(2), true)
	e.ok(s.Remove(e.ctx, exclusive(2).Ref)) // without its Seq, as after a lost reply
	second := s.enqueue(exclusive(3), true)
	e.is(s.Remove(e.ctx, first.Ref), backend.ErrGone)
	e.is(s.Evict(e.ctx, key, first.Seq), backend.ErrGone)
	s.has(second)
}

func claimIDsBelongToTheirSession(e *env) {
	a, b := e.session(), e.session()
	first := a.enqueue(shared(1), true)
	e.is(b.Remove(e.ctx, shared(1).Ref), backend.ErrGone)
	second := b.enqueue(shared(1), true)
	a.has(first, second)
	e.ok(b.Remove(e.ctx, second.Ref))
	a.has(first)
}

func waitSeesAnEarlierGrant(e *env) {
	a, b := e.session(), e.session()
	held := a.enqueue(exclusive(1), true)
	next := b.enqueue(exclusive(1), false)
	e.ok(a.Remove(e.ctx, held.Ref))
	seq, err := b.Wait(e.timeout(giveUp), next)
	e.ok(err)
	if seq <= held.Seq || !e.store.Unordered && seq != next.Seq {
		e.Fatalf("Wait returned %d for claim %d, behind %d", seq, next.Seq, held.Seq)
	}
}

func waitNeverGrantsAClaimThatLeft(e *env) {
	e.needOrder()
	a, b := e.session(), e.session()
	held := a.enqueue(exclusive(1), true)
	next := b.enqueue(exclusive(1), false)
	e.ok(a.Evict(e.ctx, key, next.Seq))
	e.ok(a.Remove(e.ctx, held.Ref))
	e.is(errOf(b.Wait(e.timeout(patience), next)), backend.ErrGone)
	a.has()
}

func waitEndsWithItsContext(e *env) {
	a, b := e.session(), e.session()
	a.enqueue(exclusive(1), true)
	next := b.enqueue(exclusive(1), false)
	ctx := e.timeout(moment)
	if e.returnsIn(moment+promptly, func() error { return errOf(b.Wait(ctx, next)) }) == nil {
		e.Fatal("Wait granted a claim behind an exclusive one")
	}
}

func watchAnnouncesCandidates(e *env) {
	a, b := e.session(), e.session()
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	ended := spawn(func() error {
		return b.Watch(ctx, key, func() { tasks.Nudge(changed) })
	})
	const what = "Watch to announce a change"
	receive(e, what, changed)
	c := exclusive(1)
	c.Candidate = true
	c = a.enqueue(c, true)
	for receive(e, what, changed); len(b.queue()) == 0; {
		receive(e, what, changed)
	}
	e.ok(a.Remove(e.ctx, c.Ref))
	for receive(e, what, changed); len(b.queue()) > 0; {
		receive(e, what, changed)
	}
	cancel()
	_ = e.returnsIn(promptly, func() error { return <-ended })
}

func describeNamesTheStore(e *env) {
	info, err := e.session().Describe(e.ctx)
	e.ok(err)
	if info.Store == "" {
		e.Fatalf("Describe names no store: %+v", info)
	}
}
