package backendtest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

var groupTests = suite{
	quick: []test{groupListsThoseWhoHaveJoinedAndNotLeft},
	timed: []test{crashedMemberStaysForAboutATTL},
	core: []test{
		everyJoinIsAMemberOfItsOwn,
		groupRefusesInvalidArguments,
		slowObserverOfAGroupGetsTheLatest,
		groupObserveEndsWithItsContextClientOrAPermanentError,
	},
	coreTimed: []test{groupObserveReportsAnOutageAndCarriesOn},
}

func (c *client) group() *dsync.Group { return dsync.NewGroup(c.Client, key) }

func (c *client) joining(value string) acquirer {
	return func(ctx context.Context) (*dsync.Lease, error) { return c.group().Join(ctx, value) }
}

// member returns how a lease of a client from [env.candidate] is listed.
func member(l *dsync.Lease, value string) dsync.Member {
	return dsync.Member{Value: value, Owner: "owner", Token: l.Token()}
}

// sameMembers returns a check of what Members returns or Observe yields.
func (e *env) sameMembers(want ...dsync.Member) func([]dsync.Member, error) {
	return func(got []dsync.Member, err error) {
		e.Helper()
		e.ok(err)
		if !slices.Equal(got, want) {
			e.Fatalf("the members are %+v, want %+v", got, want)
		}
	}
}

func (e *env) hasMembers(c *client, want ...dsync.Member) {
	e.Helper()
	e.sameMembers(want...)(c.group().Members(e.ctx))
}

// follow returns a function that waits for what the group's Observe yields next.
func (e *env) follow(c *client) func() ([]dsync.Member, error) {
	ctx, cancel := context.WithCancel(e.ctx)
	next, stop := iter.Pull2(c.group().Observe(ctx))
	e.Cleanup(stop)
	e.Cleanup(cancel)
	return func() ([]dsync.Member, error) {
		e.Helper()
		defer time.AfterFunc(patience, cancel).Stop()
		members, err, ok := next()
		if !ok {
			e.Fatalf("Observe ended, or yielded nothing for %v", patience)
		}
		return members, err
	}
}

func groupListsThoseWhoHaveJoinedAndNotLeft(e *env) {
	a, b := e.candidate(), e.candidate()
	next := e.follow(b)
	shows := func(want ...dsync.Member) {
		e.Helper()
		e.hasMembers(a, want...)
		defer e.since(time.Now(), giveUp, "seeing the change")
		e.sameMembers(want...)(next())
	}
	shows()
	first := e.hold(b.joining("z"))
	shows(member(first, "z"))
	second := e.hold(a.joining("a"))
	shows(member(first, "z"), member(second, "a"))
	if err := first.SetValue(e.ctx, "new"); e.edits() {
		e.ok(err)
		shows(member(first, "new"), member(second, "a"))
	} else {
		e.is(err, errors.ErrUnsupported)
	}
	e.ok(first.Release())
	shows(member(second, "a"))
	e.ok(second.Release())
	e.hasMembers(b)
}

func crashedMemberStaysForAboutATTL(e *env) {
	a, b := e.candidate(), e.candidate()
	crashed, alive := e.hold(a.joining("crashed")), e.hold(b.joining("alive"))
	next := e.follow(b)
	e.sameMembers(member(crashed, "crashed"), member(alive, "alive"))(next())
	r := a.lastRenewal() // once the lease is lost, a renewal of no claims may succeed without the store
	a.cut()
	cut := time.Now()
	e.idle()
	e.sameMembers(member(alive, "alive"))(next())
	if lasted := time.Since(r.sent); lasted < r.ttl-clockGrain {
		e.Fatalf("the member was listed for %v after a renewal for %v", lasted, r.ttl)
	}
	e.since(cut, max(r.ttl, e.ttl)+giveUp, "dropping the member")
	e.lost(crashed)
}

// There are more members than a client keeps waiters in the store.
func everyJoinIsAMemberOfItsOwn(e *env) {
	c := e.candidate()
	var want []dsync.Member
	for range 40 {
		want = append(want, member(e.hold(c.joining("same")), "same"))
	}
	e.join(c, c.mutex().Acquire) // a waiter for the key is no member
	e.hasMembers(c, want...)
}

func groupRefusesInvalidArguments(e *env) {
	c := e.candidate()
	e.refused(c.joining(longestValue+"v"), dsync.ErrInvalid)
	e.hasMembers(c, member(e.hold(c.joining(longestValue)), longestValue))
	for _, g := range []*dsync.Group{dsync.NewGroup(c.Client, ""), dsync.NewGroup(nil, key), {}} {
		e.is(errOf(g.Join(e.ctx, "value")), dsync.ErrInvalid)
		e.is(errOf(g.Members(e.ctx)), dsync.ErrInvalid)
		e.is(lastError(g.Observe(e.ctx)), dsync.ErrInvalid)
	}
}

func slowObserverOfAGroupGetsTheLatest(e *env) {
	a := e.candidate()
	next := e.follow(e.client())
	e.sameMembers()(next())
	for range 3 {
		e.ok(e.hold(a.joining("passing")).Release())
	}
	latest := e.hold(a.joining("latest"))
	e.sameMembers(member(latest, "latest"))(next())

	time.AfterFunc(giveUp, func() { _ = latest.Release() })
	e.sameMembers()(next()) // it yields nothing until there is a change
}

// lastError reads all that Observe yields.
func lastError(seen iter.Seq2[[]dsync.Member, error]) (last error) {
	for _, last = range seen {
	}
	return last
}

func groupObserveEndsWithItsContextClientOrAPermanentError(e *env) {
	c := e.client()
	drain := func(ctx context.Context) error {
		return e.returnsIn(promptly, func() error { return lastError(c.group().Observe(ctx)) })
	}
	e.ok(drain(e.timeout(moment)))
	c.always(opQueue, failWith(errPermanent))
	e.is(drain(e.ctx), errInjected)
	c.intercept(nil)
	time.AfterFunc(moment, func() { _ = c.Close() })
	e.ok(drain(e.ctx))
	e.is(errOf(c.group().Members(e.ctx)), dsync.ErrClosed)
	e.refused(c.joining("value"), dsync.ErrClosed)
}

func groupObserveReportsAnOutageAndCarriesOn(e *env) {
	cases(e, outages, func(e *env, outage func(faults)) {
		a, b := e.candidate(), e.client()
		want, next := member(e.hold(a.joining("a")), "a"), e.follow(b)
		e.sameMembers(want)(next())
		outage(b.link())
		e.is(errOf(next()), dsync.ErrUnavailable)
		e.is(errOf(b.group().Members(e.ctx)), dsync.ErrUnavailable)
		time.AfterFunc(2*e.ttl, b.heal)
		e.sameMembers(want)(next())
	})
}
