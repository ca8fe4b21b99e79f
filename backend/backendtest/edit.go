package backendtest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

var editTests = suite{
	quick: []test{
		editChangesOnlyTheValue,
		editAdmitsNoWaiter,
		staleStampConflicts,
		stampOutlastsAllButAnEdit,
		lateEnqueueUndoesNoEdit,
		editOfAnAbsentClaimIsGone,
		watchAnnouncesMembers,
		watchAnnouncesEdits,
		watchAnnouncesACandidateBehindALock,
	},
	timed: []test{editedClaimExpires},
}

// An editingSession is a session that is a [backend.Editor].
type editingSession struct {
	*session
	backend.Editor
}

// editingSession skips the test if the store need not be an Editor, and is none.
func (e *env) editingSession() editingSession {
	e.Helper()
	s := e.session()
	editor, ok := backend.As[backend.Editor](s.Session)
	if !ok && e.store.Edits {
		e.Fatal("the session is not a backend.Editor")
	} else if !ok {
		e.Skip("the store cannot change a value")
	}
	return editingSession{s, editor}
}

func (s editingSession) stamp(c backend.Claim) string {
	s.e.Helper()
	stamp, err := s.Stamp(s.e.ctx, c.Ref)
	s.e.ok(err)
	return stamp
}

// edit gives c a value, and returns it with that value.
func (s editingSession) edit(c backend.Claim, value string) backend.Claim {
	s.e.Helper()
	c.Value = value
	s.e.ok(s.SetValue(s.e.ctx, c, s.stamp(c)))
	return c
}

func candidateClaim(id uint64) backend.Claim {
	c := exclusive(id)
	c.Candidate, c.Value = true, "first"
	return c
}

func memberClaim(id uint64) backend.Claim {
	c := shared(id)
	c.Member, c.Value = true, "first"
	return c
}

func editChangesOnlyTheValue(e *env) {
	a, b := e.editingSession(), e.session()
	before, c, after := b.enqueue(memberClaim(1), true), a.enqueue(memberClaim(1), true), a.enqueue(memberClaim(2), true)
	joined := b.queue()[1].Since
	var everyByte []byte
	for i := range 4 << 10 {
		everyByte = append(everyByte, byte(i))
	}
	for _, value := range []string{"second", "", "", " 0 1 %s'\\$1?\n", string(everyByte), "A", "a "} {
		c = a.edit(c, value)
		b.has(before, c, after)
		if since := b.queue()[1].Since; since.Sub(joined).Abs() >= time.Second {
			e.Fatalf("the claim joined at %v, and after an edit at %v", joined, since)
		}
	}
	equal(e, "live claims", len(a.renew(c.Ref, after.Ref)), 2)
	b.has(before, c, after)
	e.ok(a.Remove(e.ctx, c.Ref))
	b.has(before, after)
}

func editAdmitsNoWaiter(e *env) {
	a, b := e.editingSession(), e.session()
	leader := candidateClaim(1)
	leader.Try = true
	leader = a.enqueue(leader, true)
	next := b.enqueue(candidateClaim(1), false)
	granted := spawn(func() error { return errOf(b.Wait(e.ctx, next)) })
	for _, value := range []string{"second", "third"} {
		leader = a.edit(leader, value)
		silent(e, moment, "the waiter returned", granted)
	}
	e.ok(a.Remove(e.ctx, leader.Ref))
	e.ok(receive(e, "a grant", granted))
}

// A request that arrives late is a SetValue with an old stamp.
func staleStampConflicts(e *env) {
	s := e.editingSession()
	c := s.enqueue(candidateClaim(1), true)
	late := c
	late.Value = "late"
	var stamps []string
	for _, value := range []string{"first", "second", "first", "first"} {
		stamps = append(stamps, s.stamp(c))
		c = s.edit(c, value)
		for _, stamp := range stamps {
			e.is(s.SetValue(e.ctx, late, stamp), backend.ErrConflict)
		}
		s.has(c)
	}
}

func stampOutlastsAllButAnEdit(e *env) {
	a, b := e.editingSession(), e.editingSession()
	c := a.enqueue(memberClaim(1), true)
	stamp := a.stamp(c)
	a.renew(c.Ref)
	e.ok(b.Remove(e.ctx, b.edit(b.enqueue(memberClaim(1), true), "other").Ref))
	c.Value = "second"
	e.ok(a.SetValue(e.ctx, c, stamp))
	b.has(c)
}

func lateEnqueueUndoesNoEdit(e *env) {
	s := e.editingSession()
	for _, first := range []backend.Claim{candidateClaim(1), memberClaim(2)} {
		c := s.enqueue(first, true)
		for _, value := range []string{"first", "second"} {
			stamp := s.stamp(c)
			c = s.edit(c, value)
			for range 2 {
				equal(e, "the repeated claim's Seq", s.enqueue(first, true).Seq, c.Seq)
				e.is(s.SetValue(e.ctx, first, stamp), backend.ErrConflict)
				s.has(c)
			}
		}
		e.ok(s.Remove(e.ctx, c.Ref))
	}
}

func editOfAnAbsentClaimIsGone(e *env) {
	a, b := e.editingSession(), e.editingSession()
	e.is(errOf(a.Stamp(e.ctx, memberClaim(1).Ref)), backend.ErrGone)
	removed, evicted := a.enqueue(memberClaim(2), true), a.enqueue(memberClaim(3), true)
	stamps := map[backend.Claim]string{removed: a.stamp(removed), evicted: a.stamp(evicted)}
	e.is(errOf(b.Stamp(e.ctx, removed.Ref)), backend.ErrGone) // it is not b's
	e.ok(a.Remove(e.ctx, removed.Ref))
	e.ok(b.Evict(e.ctx, key, evicted.Seq))
	refused := func() {
		for c, stamp := range stamps {
			c.Value = "late"
			e.is(a.SetValue(e.ctx, c, stamp), backend.ErrGone)
			e.is(errOf(a.Stamp(e.ctx, c.Ref)), backend.ErrGone)
		}
	}
	refused()
	b.has()
	next := a.enqueue(memberClaim(4), true) // it may take over the place of one of them in the store
	refused()
	b.has(next)
}

// Nothing looks at the key in between, so a store that expires lazily meets the dead
// claim for the first time in SetValue.
func editedClaimExpires(e *env) {
	s := e.editingSession()
	e.ttl = longTTL
	other := e.session()
	stays := other.enqueue(memberClaim(1), true)
	c := s.edit(s.enqueue(memberClaim(1), true), "second")
	stamp := s.stamp(c)
	s.path.cut() // a client library may keep its session alive for as long as it is connected
	e.idle()
	time.Sleep(max(shortTTL, s.ttl) + 3*promptly/2)
	s.path.heal()
	e.await("the store to answer", func() bool {
		err := s.SetValue(e.timeout(giveUp), c, stamp)
		if err == nil || errors.Is(err, backend.ErrConflict) {
			e.Fatalf("SetValue of an expired claim returned %v", err)
		}
		return errors.Is(err, backend.ErrGone) || errors.Is(err, backend.ErrExpired)
	})
	other.has(stays)
}

// watch returns a function that makes a change, and then waits for Watch to report it.
func (s *session) watch() (reports func(change func())) {
	changed := make(chan struct{}, 1)
	ctx, cancel := context.WithCancel(s.e.ctx)
	var watching sync.WaitGroup
	watching.Go(func() { _ = s.Watch(ctx, key, func() { tasks.Nudge(changed) }) }) // a failure shows as silence
	s.e.Cleanup(func() {
		cancel()
		watching.Wait()
	})
	receive(s.e, "Watch to begin", changed)
	return func(change func()) {
		s.e.Helper()
		s.e.await("Watch to fall silent", func() bool { // an earlier call must not pass for this one
			select {
			case <-changed:
				return false
			case <-time.After(moment):
				return true
			}
		})
		change()
		receive(s.e, "Watch to announce a change", changed)
	}
}

func (e *env) needWatchedGroups() {
	if !e.store.WatchesGroups {
		e.Skip("the store does not announce the changes of a group")
	}
}

func watchAnnouncesMembers(e *env) {
	e.needWatchedGroups()
	s, reports := e.session(), e.session().watch()
	oldest, newest := memberClaim(1), memberClaim(2)
	oldest.Try, newest.Value = true, ""
	reports(func() { s.enqueue(oldest, true) })
	reports(func() { s.enqueue(newest, true) })
	reports(func() { e.ok(s.Remove(e.ctx, newest.Ref)) })
	reports(func() { e.ok(s.Remove(e.ctx, oldest.Ref)) })
}

func watchAnnouncesEdits(e *env) {
	e.needWatchedGroups()
	s := e.editingSession()
	s.enqueue(memberClaim(1), true)
	c := s.enqueue(memberClaim(2), true)
	reports := e.session().watch()
	reports(func() { s.edit(c, "second") })
	reports(func() { s.edit(c, "third") })
}

func watchAnnouncesACandidateBehindALock(e *env) {
	e.needOrder()
	s, reports := e.session(), e.session().watch()
	held := s.enqueue(exclusive(1), true)
	s.enqueue(candidateClaim(2), false)
	reports(func() { e.ok(s.Remove(e.ctx, held.Ref)) })
}
