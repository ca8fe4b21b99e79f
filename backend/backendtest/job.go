package backendtest

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

var jobTests = suite{
	quick: []test{jobRunsNoDueTimeTwice, jobNeedsCells},
	core: []test{
		jobReplicasShareOneSchedule, jobStartsAtTheFirstRun, jobEndsWithItsSchedule, jobHoldsItsKey,
		jobFollowsTheStoresClock, jobMakesNoRequestsWhileIdle, jobOverrunCollapsesDueTimes,
		jobCatchUpLimitsALateStart, jobCatchUpCountsFromThePreviousEnd, jobRunSaysWhyItEnded, jobRefusesInvalidArguments,
	},
	coreTimed: []test{jobRidesOutAnOutage},
}

// On a busy machine some due times collapse, so this does not ask which ones ran.
func jobRunsNoDueTimeTwice(e *env) {
	e.needCounts()
	const period = 50 * time.Millisecond
	clients, dues := []*client{e.client(), e.client()}, make(chan time.Time)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	var results []<-chan error
	for _, c := range clients {
		results = append(results, spawn(func() error {
			return c.job(every(period)).Run(ctx, func(_ context.Context, due time.Time, _ *dsync.Lease) error {
				if early := time.Until(due); early > clockGrain {
					e.Errorf("a try began %v early", early)
				}
				select {
				case dues <- due:
				case <-ctx.Done():
				}
				return nil
			})
		}))
	}
	previous := receive(e, "a run", dues)
	for range 3 {
		due := receive(e, "a run", dues)
		if gap := due.Sub(previous); gap <= 0 || gap%period != 0 {
			e.Errorf("due time %v came after %v", due, previous)
		}
		previous = due
	}
	cancel()
	for _, result := range results {
		e.is(receive(e, "Run to return", result), context.Canceled)
	}
}

func jobNeedsCells(e *env) {
	if !e.store.Uncounted {
		e.Skip("the store has cells")
	}
	j := e.client().job(every(time.Millisecond))
	e.is(j.Run(e.timeout(patience), e.noJobWork), errors.ErrUnsupported)
	e.is(errOf(j.Last(e.ctx)), errors.ErrUnsupported)
}

// noJobWork is the function of a job that must not run.
func (e *env) noJobWork(_ context.Context, due time.Time, _ *dsync.Lease) error {
	e.Errorf("the job ran for %v", due)
	return nil
}

func jobReplicasShareOneSchedule(e *env) {
	c := e.crew()
	c.schedule = func(t time.Time) time.Time {
		if t.Location() != time.UTC {
			e.Errorf("Next got a time in %v", t.Location())
		}
		return t.Add(10 * time.Second).In(time.FixedZone("east", 3600))
	}
	first := c.start()
	c.until(3)
	client := e.client()
	j := client.job(c.schedule)
	c.run(client, j)
	c.run(client, j)
	c.until(25)
	c.stop(first)
	c.triedBy(45, []jobTry{{10, 10}, {20, 20}, {30, 30}, {40, 40}})
}

func jobStartsAtTheFirstRun(e *env) {
	c, client := e.crew(), e.client()
	c.dueAt(-1, 2, 10)
	j := client.job(c.schedule)
	equal(e, "the last run", c.last(), dsync.JobRun{})
	c.until(3)
	equal(e, "requests before Run", client.requests(), 0)
	c.run(client, j)
	c.until(9)
	equal(e, "the last run", c.last(), dsync.JobRun{})
	c.triedBy(15, []jobTry{{10, 10}})
}

func jobEndsWithItsSchedule(e *env) {
	c := e.crew()
	c.dueAt()
	c.finishes(c.start())
	c.dueAt(1, 2)
	c.finishes(c.start(), c.start())
	c.finishes(c.start())
	equal(e, "the second in which Run returned", c.second(time.Now()), 2)
	c.triedBy(5, []jobTry{{1, 1}, {2, 2}})
}

func jobHoldsItsKey(e *env) {
	c, other := e.crew(), e.client()
	c.script = []jobStep{takes(2)}
	c.start()
	c.until(11)
	e.heldOnlyBy(c.call(0).lease)
	e.refused(other.mutex().TryAcquire, dsync.ErrBusy)
	c.until(13)
	l := e.hold(other.mutex().TryAcquire)
	c.until(24)
	e.ok(l.Release())
	c.triedBy(35, []jobTry{{10, 10}, {20, 24}, {30, 30}})
}

// A clockedBackend reports the store's time with another clock.
type clockedBackend struct {
	backend.Backend
	now func() time.Time
}

func (b clockedBackend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := b.Backend.Open(ctx, cfg)
	return clockedSession{s, b.now}, err
}

type clockedSession struct {
	backend.Session
	now func() time.Time
}

func (s clockedSession) Load(ctx context.Context, name string) (backend.Cell, error) {
	cell, err := s.Session.Load(ctx, name)
	cell.Now = s.now()
	return cell, err
}

func jobFollowsTheStoresClock(e *env) {
	e.needCounts()
	cases(e, map[string]time.Duration{"ahead": time.Hour, "behind": -time.Hour, "no clock": 0}, func(e *env, skew time.Duration) {
		now := func() time.Time { return time.Now().Add(skew).UTC() }
		p := e.connect()
		p.Backend = clockedBackend{p.Backend, func() time.Time {
			if skew == 0 {
				return time.Time{}
			}
			return now()
		}}
		due := now().Add(10 * time.Second)
		j := e.clientOn(p).job(dueAt(due))
		e.ok(j.Run(e.ctx, func(ctx context.Context, _ time.Time, _ *dsync.Lease) error {
			equal(e, "the time of the run", now(), due)
			return takes(1)(ctx)
		}))
		run, err := j.Last(e.ctx)
		e.ok(err)
		equal(e, "the last run", run, dsync.JobRun{Due: due, Started: due, Ended: due.Add(time.Second), Owner: run.Owner})
	})
}

// requests counts the calls that have begun, except those that keep the session alive.
func (h *hooks) requests() (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for o, count := range h.started {
		if o != opOpen && o != opRenew {
			n += count
		}
	}
	return n
}

func jobMakesNoRequestsWhileIdle(e *env) {
	c := e.crew()
	c.schedule = every(5 * time.Minute)
	c.script = []jobStep{takes(1), failAtOnce}
	a, b := c.start(), c.start()
	for _, due := range []int{0, 300, 600} {
		c.until(due + 2)
		before := a.requests() + b.requests()
		c.until(due + 299)
		equal(e, "requests between due times", a.requests()+b.requests()-before, 0)
	}
	c.triedBy(901, []jobTry{{300, 300}, {600, 600}, {900, 900}})
}

func jobOverrunCollapsesDueTimes(e *env) {
	c := e.crew()
	c.script = []jobStep{takes(35)}
	c.start()
	c.start()
	c.triedBy(55, []jobTry{{10, 10}, {40, 45}, {50, 50}})
}

func jobRidesOutAnOutage(e *env) {
	cases(e, outages, func(e *env, outage func(faults)) {
		c := e.crew()
		c.dueAt(10, 20, 30, 40, 60)
		r := c.start()
		c.until(15)
		outage(r.link())
		c.until(45)
		r.heal()
		late := c.call(1).began
		c.triedBy(61, []jobTry{{10, 10}, {40, late}, {60, 60}})
		c.finishes(r)
	})
}

func jobCatchUpLimitsALateStart(e *env) {
	type limit struct {
		opts    []dsync.Option
		seconds int
	}
	cases(e, map[string]limit{
		"default": {nil, 60},
		"set":     {[]dsync.Option{dsync.WithCatchUp(5 * time.Second)}, 5},
		"zero":    {[]dsync.Option{dsync.WithCatchUp(0)}, 1},
	}, func(e *env, l limit) {
		c := e.crew(l.opts...)
		c.dueAt(10, 100, 200)
		logger, logs := errorLog()
		r := c.start(logger)
		c.until(1)
		c.stop(r)

		c.until(10 + l.seconds)
		r = c.run(r.client, r.job(c.schedule, l.opts...))
		c.until(99)
		c.stop(r)
		equal(e, "errors logged", logs.Len(), 0)

		c.until(100 + l.seconds)
		time.Sleep(time.Millisecond)
		c.start(logger)
		c.start(logger)
		c.until(199)
		equal(e, "skips logged", logs.FilterMessageSnippet("skipped").Len(), 1)
		equal(e, "the last due time that ran", c.last().Due, c.at(10))
		c.triedBy(201, []jobTry{{10, 10 + l.seconds}, {200, 200}})
	})
}

func jobCatchUpCountsFromThePreviousEnd(e *env) {
	c := e.crew(dsync.WithCatchUp(2 * time.Second))
	c.script = []jobStep{takes(17)}
	c.start()
	c.triedBy(31, []jobTry{{10, 10}, {20, 27}, {30, 30}})
}

func jobRunSaysWhyItEnded(e *env) {
	c := e.crew()
	cancelled, closed, refused := c.start(), c.start(), c.start()
	c.until(1)
	c.stop(cancelled)
	e.ok(closed.Shutdown(e.ctx))
	e.is(receive(e, "Run to return", closed.result), dsync.ErrClosed)
	equal(e, "the second in which Run returned", c.second(time.Now()), 1)
	refused.always(opSwap, failWith(errPermanent))
	e.is(receive(e, "Run to return", refused.result), errInjected)
	c.triedBy(15, nil)
}

func jobRefusesInvalidArguments(e *env) {
	e.needCounts()
	c, s := e.client(), every(time.Second)
	unusable := []*dsync.Job{
		new(dsync.Job), dsync.NewJob(nil, key, s), dsync.NewJob(c.Client, "", s), dsync.NewJob(c.Client, strings.Repeat("k", 513), s),
	}
	for _, j := range unusable {
		e.is(errOf(j.Last(e.ctx)), dsync.ErrInvalid)
	}
	for _, j := range append(unusable,
		c.job(nil), c.job((*schedule)(nil)), c.job(s, dsync.WithCatchUp(-1)),
		c.job(s, dsync.WithJobRetries(-1, 0)), c.job(s, dsync.WithJobRetries(1_000_001, 0)),
		c.job(s, dsync.WithJobRetries(1, -1)), c.job(s, dsync.WithJobRetries(1, 2*decade)),
	) {
		e.is(j.Run(e.ctx, e.noJobWork), dsync.ErrInvalid)
	}
	equal(e, "requests", c.requests(), 0)
	for _, stuck := range []schedule{every(0), every(-time.Second)} {
		e.is(c.job(stuck).Run(e.ctx, e.noJobWork), dsync.ErrInvalid)
	}
}
