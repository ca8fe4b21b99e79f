package backendtest

import (
	"context"
	"time"

	"github.com/dsync-go/dsync"
)

var jobRetryTests = suite{
	timed: []test{jobIsTakenOverAfterACrash},
	core: []test{
		jobErrorUsesUpATry, jobRetriesEndAtASuccess, jobIsRetriedByAnyReplica, jobRetryGivesWayToANewDueTime,
		jobMaxHoldUsesUpATry, jobSurvivesALostReply, jobSuccessCountsOnceItsContextHasEnded, jobCancelIsNeverAFailure,
	},
	coreTimed: []test{jobInterruptionUsesNoTry},
}

func jobIsTakenOverAfterACrash(e *env) {
	c := e.crew(dsync.WithCatchUp(time.Hour))
	c.dueAt(-1)
	c.script = []jobStep{untilStopped}
	e.session().plant("job:"+key, jobState('n', c.at(-2).UnixNano(), 0, 0, 0, 0, 0))
	crashed := c.start()
	c.call(0)
	e.ttl = longTTL
	heir := c.start(dsync.WithOwner("heir"))
	e.await("the heir to queue", func() bool { return heir.count(opWait) > 0 })
	crashed.cut()
	e.idle()
	c.finishes(heir)
	equal(e, "the replica that took over", c.call(1).replica, heir)
	run, err := heir.job(nil).Last(e.ctx)
	if e.ok(err); run.Due != c.at(-1) || run.Ended.IsZero() || run.Owner != "heir" || run.Err != "" {
		e.Fatalf("the last run is %+v", run)
	}
}

func jobErrorUsesUpATry(e *env) {
	type policy struct {
		opts []dsync.Option
		want []jobTry
	}
	cases(e, map[string]policy{
		"no retries": {nil, []jobTry{{10, 10}, {30, 30}}},
		"two retries": {
			[]dsync.Option{dsync.WithJobRetries(2, 3*time.Second), dsync.WithCatchUp(time.Second)},
			[]jobTry{{10, 10}, {10, 13}, {10, 16}, {30, 30}, {30, 33}, {30, 36}},
		},
	}, func(e *env, p policy) {
		c := e.crew(p.opts...)
		c.dueAt(10, 30)
		for range p.want {
			c.script = append(c.script, failAtOnce)
		}
		logger, logs := errorLog()
		a, b := c.start(logger), c.start(logger)
		c.triedBy(50, p.want)
		c.finishes(a, b)
		equal(e, "failures logged", logs.FilterMessageSnippet("failed").Len(), len(p.want))
		equal(e, "the error in the log", logs.All()[0].ContextMap()["error"], any(errWork.Error()))
	})
}

func jobRetriesEndAtASuccess(e *env) {
	c := e.crew(dsync.WithJobRetries(5, time.Second))
	c.script = []jobStep{failAtOnce}
	c.start()
	c.triedBy(19, []jobTry{{10, 10}, {10, 11}})
	equal(e, "the error after a success", c.last().Err, "")
}

// The retry comes long after the catch-up, which limits only a first try.
func jobIsRetriedByAnyReplica(e *env) {
	c := e.crew(dsync.WithJobRetries(1, 3*time.Second), dsync.WithCatchUp(time.Second))
	c.dueAt(10)
	c.script = []jobStep{failAtOnce, failAtOnce}
	first := c.start()
	c.until(11)
	c.stop(first)
	c.until(30)
	c.finishes(c.start())
	c.triedBy(40, []jobTry{{10, 10}, {10, 30}})
}

func jobRetryGivesWayToANewDueTime(e *env) {
	c := e.crew(dsync.WithJobRetries(5, 7*time.Second))
	c.script = []jobStep{failAtOnce, failAtOnce}
	c.start()
	c.triedBy(29, []jobTry{{10, 10}, {10, 17}, {20, 20}})
}

func jobMaxHoldUsesUpATry(e *env) {
	hangs := func(context.Context) error {
		time.Sleep(30 * time.Second)
		return nil
	}
	cases(e, map[string]jobStep{"work that stops": untilStopped, "work that hangs": hangs}, func(e *env, work jobStep) {
		c := e.crew(dsync.WithMaxHold(2*time.Second), dsync.WithJobRetries(1, 8*time.Second))
		c.dueAt(10)
		c.script = []jobStep{work, work}
		replicas := []*replica{c.start(), c.start(), c.start()}
		c.triedBy(60, []jobTry{{10, 10}, {10, 20}})
		c.finishes(replicas...)
		e.is(c.call(0).lease.Err(), dsync.ErrMaxHold)
		run := c.last()
		equal(e, "the last run", run, dsync.JobRun{
			Due: c.at(10), Started: c.at(20), Ended: c.at(22), Owner: run.Owner, Err: dsync.ErrMaxHold.Error(),
		})
	})
}

// The job has one retry, so after the interruption there must be two more tries. They come
// long after the catch-up.
func jobInterruptionUsesNoTry(e *env) {
	cases(e, map[string]func(*env, *jobCall){
		"crash":    func(_ *env, call *jobCall) { call.replica.drop() },
		"cancel":   func(_ *env, call *jobCall) { call.replica.cancel() },
		"shutdown": func(e *env, call *jobCall) { _ = call.replica.Shutdown(e.timeout(promptly)) },
		"eviction": func(e *env, call *jobCall) {
			e.ok(e.client().Evict(e.ctx, key, call.lease.Token()))
			l := e.hold(e.client().mutex().Acquire) // keeps the replica from trying again itself
			e.lost(call.lease)
			time.Sleep(promptly)
			call.replica.cancel()
			e.is(receive(e, "Run to return", call.replica.result), context.Canceled)
			e.ok(l.Release())
		},
	}, func(e *env, interrupt func(*env, *jobCall)) {
		c := e.crew(dsync.WithCatchUp(time.Second), dsync.WithJobRetries(1, time.Second))
		c.dueAt(10)
		c.script = []jobStep{untilStopped, failAtOnce, failAtOnce}
		c.start(dsync.WithOwner("first"))
		interrupt(e, c.call(0))
		c.until(30)
		equal(e, "the interrupted run", c.last(), dsync.JobRun{Due: c.at(10), Started: c.at(10), Owner: "first"})
		c.finishes(c.start())
		c.triedBy(40, []jobTry{{10, 10}, {10, 30}, {10, 31}})
	})
}

func jobSurvivesALostReply(e *env) {
	cases(e, map[string]int{"starting point": 1, "start": 2, "owner": 3, "end": 4}, func(e *env, nth int) {
		c, client := e.crew(), e.client()
		c.dueAt(10)
		client.always(opSwap, func(ctx context.Context, send request) error {
			if err := send(ctx); client.count(opSwap) != nth {
				return err
			}
			return errInjected
		})
		c.finishes(c.run(client, client.job(c.schedule)))
		equal(e, "whether the reply was lost", client.count(opSwap) >= nth, true)
		c.finishes(c.start())
		c.triedBy(20, []jobTry{{10, 10}})
	})
}

func jobSuccessCountsOnceItsContextHasEnded(e *env) {
	c := e.crew()
	c.script = []jobStep{func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	}}
	r := c.start()
	c.until(11)
	c.stop(r)
	c.start()
	c.triedBy(21, []jobTry{{10, 10}, {20, 20}})
}

// A context ends its children one by one. With many of them, the function often returns
// before the others have ended.
func jobCancelIsNeverAFailure(e *env) {
	e.needCounts()
	j := e.client().job(every(time.Second))
	for range 20 {
		ctx, cancel := context.WithCancel(e.ctx)
		for range 2000 {
			context.AfterFunc(ctx, func() {})
		}
		e.is(j.Run(ctx, func(ctx context.Context, _ time.Time, _ *dsync.Lease) error {
			go cancel()
			return untilStopped(ctx)
		}), context.Canceled)
		cancel()
		run, err := j.Last(e.ctx)
		e.ok(err)
		equal(e, "the error of a cancelled run", run.Err, "")
	}
}
