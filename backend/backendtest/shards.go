package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/dsync-go/dsync"
)

// These tests are about one worker and its function. Those in rebalance.go are about how shards move.
var shardTests = suite{
	core: []test{
		shardsRefuseInvalidArguments,
		itemsMapToShardsByAFrozenRule,
		shardsOfDifferentKeysShareNothing,
		workThatReturnsEarlyIsCalledAgain,
		pauseDoesNotDelayAMove,
		workThatReleasesItsLeaseGetsAnother,
		overdueShardIsTakenAgain,
		overdueShardIsTakenAgainThoughItsWorkHangs,
		evictedShardIsTakenAgain,
		runEndsOnAPermanentError,
	},
	coreTimed: []test{
		shardMovesOnlyOnceItsWorkHasReturned,
		runReturnsOnlyOnceItsWorkHas,
		runWaitsOutAnOutageToJoin,
		lostShardMovesThoughItsWorkHangs,
	},
}

// errorLog returns an option that has a client log its errors to logs.
func errorLog() (_ dsync.ClientOption, logs *observer.ObservedLogs) {
	core, logs := observer.New(zap.ErrorLevel)
	return dsync.WithLogger(zap.New(core)), logs
}

func shardsRefuseInvalidArguments(e *env) {
	c := e.client()
	for _, s := range []*dsync.Shards{
		c.shards(0), c.shards(-1), c.shards(4097), dsync.NewShards(c.Client, "", 1), dsync.NewShards(nil, key, 1), {},
	} {
		e.is(s.Run(e.timeout(promptly), idleShard), dsync.ErrInvalid)
		e.is(errOf(s.Owners(e.ctx)), dsync.ErrInvalid)
	}
	e.is(panicOf(func() { c.shards(0).For("item") }), dsync.ErrInvalid)
	e.sameMembers(make([]dsync.Member, 4096)...)(c.shards(4096).Owners(e.ctx))
}

// The numbers come from Python's hashlib.
func itemsMapToShardsByAFrozenRule(e *env) {
	c := e.client()
	for item, want := range map[string][4]int{"": {3092, 652, 1}, "a": {3530, 250, 4}, "user/42": {883, 971, 3}, "é": {851, 51, 3}} {
		for i, n := range []int{4096, 1000, 7, 1} {
			equal(e, fmt.Sprintf("the shard of %q among %d", item, n), c.shards(n).For(item), want[i])
		}
	}
}

func shardsOfDifferentKeysShareNothing(e *env) {
	f := e.fleet(2)
	workers, settled := f.grow("a")
	c, calls := workers[0].client, make(chan int, 2)
	e.hold(c.mutex().TryAcquire)
	longest := dsync.NewShards(c.Client, strings.Repeat("k", 512), 2)
	e.is(longest.Run(e.timeout(promptly), func(ctx context.Context, shard int, l *dsync.Lease) error {
		calls <- shard
		return idleShard(ctx, shard, l)
	}), context.DeadlineExceeded)
	equal(e, "calls under the other key", len(calls), 2)
	f.stays(promptly, settled)
}

func workThatReturnsEarlyIsCalledAgain(e *env) {
	cases(e, map[string]error{"error": errWork, "nil": nil}, func(e *env, result error) {
		f := e.fleet(1)
		f.work = func(context.Context, int, *dsync.Lease) error { return result }
		logging, logs := errorLog()
		w := f.start("a", logging)
		time.Sleep(115 * time.Second)
		calls, pause := f.history(), 100*time.Millisecond
		equal(e, "calls", len(calls), 12)
		for i, c := range calls[1:] {
			equal(e, "the lease", c.lease, calls[0].lease)
			equal(e, "the pause", c.began.Sub(calls[i].began), pause)
			pause = min(2*pause, 30*time.Second)
		}
		f.hasOwners(w.client, calls[:1])
		equal(e, "errors logged", logs.Len(), len(calls))
		if result != nil {
			equal(e, "those with the work's error", logs.FilterField(zap.Error(result)).Len(), len(calls))
		}
		defer e.since(time.Now(), promptly, "leaving during a pause")
		f.stop(w)
	})
}

func pauseDoesNotDelayAMove(e *env) {
	f := e.fleet(2)
	f.work = func(context.Context, int, *dsync.Lease) error { return errWork }
	f.start("a")
	time.Sleep(time.Minute)
	f.work = idleShard
	b := f.start("b")
	e.within(settleTime, "a shard to move", func() bool { return len(f.layout().of(b)) == 1 })
}

func workThatReleasesItsLeaseGetsAnother(e *env) {
	f := e.fleet(1)
	releaseUntil := time.Now().Add(promptly)
	f.work = func(ctx context.Context, shard int, l *dsync.Lease) error {
		if time.Now().Before(releaseUntil) && len(f.history()) < 100 {
			return l.Release()
		}
		return idleShard(ctx, shard, l)
	}
	w := f.start("a")
	time.Sleep(promptly)
	f.hasOwners(w.client, f.settles(settleTime, w))
	if calls := len(f.history()); calls < 2 || calls > 20 {
		e.Fatalf("the work was called %d times in a second, want a pause between calls", calls)
	}
}

func overdueShardIsTakenAgain(e *env) {
	f := e.fleet(1, dsync.WithMaxHold(maxHold))
	f.start("a")
	for i := range 2 {
		time.Sleep(maxHold / 2)
		c := f.history()[i]
		e.lost(c.lease)
		equal(e, "the time held", time.Since(c.began), maxHold)
		e.is(context.Cause(c.ctx), dsync.ErrLost)
	}
}

func evictedShardIsTakenAgain(e *env) {
	f := e.fleet(4)
	workers, before := f.grow("a", "b")
	l := before[0].lease
	e.ok(workers[0].Evict(e.ctx, l.Key(), l.Token()))
	e.lost(l)
	f.settles(settleTime, workers...)
	e.is(context.Cause(before[0].ctx), dsync.ErrLost)
	f.moved(before, []int{0})
}

func runEndsOnAPermanentError(e *env) {
	cases(e, map[string]op{"reading": opQueue, "acquiring": opEnqueue, "publishing": opSetValue}, func(e *env, failing op) {
		f := e.fleet(4)
		workers, _ := f.grow("a", "b")
		workers[0].always(failing, failWith(errPermanent))
		f.stop(workers[1])
		e.is(workers[0].result(), errInjected)
		e.noClaims(workers[1].client)
	})
}

func shardMovesOnlyOnceItsWorkHasReturned(e *env) {
	f, slow := e.fleet(2), 3*e.ttl
	f.work = slowToStop(slow)
	workers, before := f.grow("a")
	start, b := time.Now(), f.start("b")
	after := f.settles(slow+settleTime, workers[0], b)
	moved := after.of(b)[0]
	e.is(context.Cause(before[moved].ctx), dsync.ErrPreempted)
	e.preempted(before[moved].lease)
	equal(e, "whether the newcomer waited", after[moved].began.Sub(start) >= slow, true)
}

func lostShardMovesThoughItsWorkHangs(e *env) {
	f := e.fleet(1)
	f.work = slowToStop(4 * e.ttl)
	workers, before := f.grow("a", "b")
	f.crash(workers[0])
	f.settles(e.ttl+settleTime, workers[1])
	e.is(context.Cause(before[0].ctx), dsync.ErrLost)
}

func overdueShardIsTakenAgainThoughItsWorkHangs(e *env) {
	f, calls := e.fleet(1, dsync.WithMaxHold(time.Minute)), make(chan *dsync.Lease, 2)
	hang, stop := context.WithCancel(e.ctx)
	defer stop()
	f.work = func(_ context.Context, _ int, l *dsync.Lease) error {
		calls <- l
		<-hang.Done()
		return nil
	}
	f.start("a")
	first := receive(e, "the first call", calls)
	time.Sleep(time.Minute + e.ttl)
	e.rises(first.Token(), receive(e, "a call beside the one that hangs", calls).Token())
	e.is(first.Err(), dsync.ErrMaxHold)
}

// Only shard 0 is slow to stop, and the worker's other shards need not wait for it.
func runReturnsOnlyOnceItsWorkHas(e *env) {
	type exit struct {
		end  func(*worker) error
		want error
	}
	cases(e, map[string]exit{
		"cancel":   {func(w *worker) error { w.cancel(); return nil }, context.Canceled},
		"Shutdown": {func(w *worker) error { return w.Shutdown(e.ctx) }, dsync.ErrClosed},
	}, func(e *env, how exit) {
		f, slow := e.fleet(4), 3*e.ttl
		f.work = func(ctx context.Context, shard int, l *dsync.Lease) error {
			if shard == 0 {
				return slowToStop(slow)(ctx, shard, l)
			}
			return idleShard(ctx, shard, l)
		}
		workers, before := f.grow("a", "b")
		leaver := before[0].worker
		other := workers[1-slices.Index(workers, leaver)]
		start := time.Now()
		ended := spawn(func() error { return how.end(leaver) })
		e.within(settleTime, "the quick shard to move", func() bool { return len(f.layout().of(other)) == 3 })
		e.is(context.Cause(before[0].ctx), how.want)
		e.is(leaver.result(), how.want)
		equal(e, "the time that Run took to return", time.Since(start).Truncate(promptly), slow)
		e.ok(receive(e, "Shutdown", ended))
		f.settles(settleTime, other)
		f.stop(other)
		e.noClaims(other.client)
		if errors.Is(how.want, dsync.ErrClosed) {
			e.is(leaver.shards(f.n).Run(e.ctx, idleShard), dsync.ErrClosed)
			e.is(errOf(leaver.shards(f.n).Owners(e.ctx)), dsync.ErrClosed)
		}
	})
}

func runWaitsOutAnOutageToJoin(e *env) {
	cases(e, outages, func(e *env, outage func(faults)) {
		f, c := e.fleet(2), e.client()
		outage(c.link())
		w := f.startOn(c, "a")
		e.is(errOf(c.shards(f.n).Owners(e.ctx)), dsync.ErrUnavailable)
		e.is(c.shards(f.n).Run(e.timeout(2*e.ttl), idleShard), context.DeadlineExceeded, dsync.ErrUnavailable)
		c.heal()
		f.settles(e.ttl, w)
	})
}
