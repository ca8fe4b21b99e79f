package backendtest

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

var valueTests = suite{
	quick: []test{setValueKeepsTheTokenAndShowsNoVacancy},
	core: []test{
		setValueRefusesWhatItCannotDo,
		setValueNeverCreatesAClaim,
		setValueWorksUntilRelease,
		lateSetValueNeverReplacesALaterOne,
		onlySetValueAndShardsNeedAnEditor,
	},
	coreTimed: []test{setValueReportsAnOutageAndThenTheLoss},
}

// longestValue has the 4 KiB that a value may have.
var longestValue = strings.Repeat("v", 4<<10)

// edits reports whether the store can change a value.
func (e *env) edits() bool {
	if e.store.Edits {
		return true
	}
	_, ok := backend.As[backend.Editor](e.session().Session)
	return ok
}

func (e *env) needEdits() {
	if !e.edits() {
		e.Skip("the store cannot change a value")
	}
}

func setValueKeepsTheTokenAndShowsNoVacancy(e *env) {
	a, b := e.candidate(), e.candidate()
	l := e.hold(a.campaign("old"))
	w, seen := e.join(b, b.campaign("b")), e.observe(e.ctx, b)
	e.sees(seen, leading(l, "old"))
	if !e.edits() {
		e.is(l.SetValue(e.ctx, "new"), errors.ErrUnsupported)
		e.ledBy(b, leading(l, "old"))
		e.heldOnlyBy(l)
		return
	}
	for _, value := range []string{"new", "", longestValue} {
		e.ok(l.SetValue(e.ctx, value))
		e.ledBy(b, leading(l, value))
		e.sees(seen, leading(l, value))
	}
	equal(e, "grants to the other candidate", len(w), 0)
	e.ok(l.Release())
	e.ledBy(a, leading(e.granted(w), "b"))
}

func setValueRefusesWhatItCannotDo(e *env) {
	e.needEdits()
	c := e.candidate()
	for _, acquire := range []acquirer{c.mutex().Acquire, c.rw().AcquireRead, c.permits(1, 1)} {
		l := e.hold(acquire)
		e.is(l.SetValue(e.ctx, "value"), dsync.ErrInvalid)
		e.ok(l.Release())
	}
	l := e.hold(c.campaign("old"))
	e.is(l.SetValue(e.ctx, longestValue+"v"), dsync.ErrInvalid)
	e.is(l.SetValue(e.timeout(0), "new"), context.DeadlineExceeded)
	e.ledBy(c, leading(l, "old"))
}

func setValueNeverCreatesAClaim(e *env) {
	e.needEdits()
	c := e.client()
	for _, acquire := range []acquirer{c.campaign("old"), c.joining("old")} {
		l := e.hold(acquire)
		e.ok(l.Release())
		e.is(l.SetValue(e.ctx, "new"), dsync.ErrReleased)
		e.clears(0)

		l = e.hold(acquire)
		e.ok(e.onlooker.Evict(e.ctx, key, l.Token()))
		e.is(l.SetValue(e.ctx, "new"), dsync.ErrLost)
		e.is(l.Err(), dsync.ErrLost)
		e.clears(0)
		e.is(l.Release(), dsync.ErrLost)
	}
}

// A leader that is on its way out can still tell its followers so.
func setValueWorksUntilRelease(e *env) {
	e.needEdits()
	a, b := e.candidate(), e.client()
	l := e.hold(a.rankedCampaign(1))
	e.start(b.rankedCampaign(2))
	e.preempted(l)
	e.ok(l.SetValue(e.ctx, "preempted"))
	e.ledBy(b, leading(l, "preempted"))

	done := spawn(func() error { return a.Shutdown(e.ctx) })
	silent(e, moment, "Shutdown returned", done)
	e.ok(l.SetValue(e.ctx, "closing"))
	e.ledBy(b, leading(l, "closing"))
	e.ok(l.Release())
	e.ok(receive(e, "Shutdown", done))
}

func lateSetValueNeverReplacesALaterOne(e *env) {
	e.needEdits()
	cases(e, map[string]op{"stamp": opStamp, "write": opSetValue}, func(e *env, delayed op) {
		c, arrive := e.candidate(), make(chan struct{})
		l := e.hold(c.campaign("old"))
		arrived := c.once(delayed, func(_ context.Context, send request) error {
			<-arrive
			return send(e.ctx)
		})
		e.is(l.SetValue(e.timeout(moment), "late"), context.DeadlineExceeded)
		e.ok(l.SetValue(e.ctx, "old"))
		close(arrive)
		receive(e, "the late request", arrived)
		time.Sleep(giveUp) // the abandoned call may go on
		e.ledBy(c, leading(l, "old"))
	})
}

func setValueReportsAnOutageAndThenTheLoss(e *env) {
	e.needEdits()
	cases(e, outages, func(e *env, outage func(faults)) {
		c := e.client()
		l := e.hold(c.campaign("old"))
		set := func() error { return l.SetValue(e.ctx, "new") }
		outage(c.link())
		e.is(e.returnsIn(giveUp, set), dsync.ErrUnavailable)
		e.lost(l)
		c.heal()
		e.is(e.returnsIn(0, set), dsync.ErrLost)
		e.clears(e.ttl / 2)
	})
}

// A plainBackend has none of the optional interfaces.
type plainBackend struct{ backend.Backend }

func (b plainBackend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := b.Backend.Open(ctx, cfg)
	return struct{ backend.Session }{s}, err
}

func onlySetValueAndShardsNeedAnEditor(e *env) {
	plain := func() *client {
		p := e.connect()
		p.Backend = plainBackend{p.Backend}
		return e.clientOn(p, dsync.WithOwner("owner"))
	}
	a, b := plain(), plain()
	e.is(e.returnsIn(promptly, func() error { return a.shards(1).Run(e.ctx, idleShard) }), errors.ErrUnsupported)
	equal(e, "claims made", a.count(opEnqueue), 0)

	l := e.hold(a.joining("old"))
	e.is(l.SetValue(e.ctx, "new"), errors.ErrUnsupported)
	e.hasMembers(b, member(l, "old"))
	e.ok(l.Release())

	l = e.hold(a.rankedCampaign(1))
	e.is(l.SetValue(e.ctx, "new"), errors.ErrUnsupported)
	next := e.start(b.rankedCampaign(2))
	e.preempted(l)
	e.ok(l.Release())
	e.granted(next)
}
