package backendtest

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync"
)

var fairnessTests = suite{
	quick: []test{
		claimsAreGrantedInOrderOfArrival,
		laterReadersWaitBehindAWriter,
		smallRequestsWaitBehindALargeOne,
		leavingWaiterAdmitsThoseBehindIt,
		releaseBetweenEnqueueAndWaitIsNoticed,
		uncontendedLeaseTakesTwoCalls,
	},
	heavy: []test{connectionsStayBounded},
	core: []test{
		localQueueIsFirstInFirstOut,
		tryAcquireNeverJumpsTheLocalQueue,
		handoffNeedsNoRequest,
		withoutHandoffTheStoresOrderHolds,
		fewLocalWaitersReachTheStore,
		hotClientDoesNotStarveAnother,
	},
}

func claimsAreGrantedInOrderOfArrival(e *env) {
	e.needOrder()
	l := e.hold(e.client().mutex().Acquire)
	var waiters []waiter
	for i := range 4 {
		c := e.client(dsync.WithOwner(fmt.Sprint("waiter ", i)))
		waiters = append(waiters, e.join(c, c.mutex().Acquire))
	}
	claims := e.queue()
	equal(e, "claims", len(claims), 1+len(waiters))
	for i, w := range waiters {
		c := claims[1+i]
		equal(e, "the owner", c.Owner, fmt.Sprint("waiter ", i))
		equal(e, "Held", c.Held, false)
		e.ok(l.Release())
		l = e.granted(w)
		equal(e, "the token", l.Token(), c.Token)
	}
}

func laterReadersWaitBehindAWriter(e *env) {
	e.needOrder()
	a, b, c := e.client(), e.client(), e.client()
	early := e.hold(a.rw().AcquireRead)
	writer := e.join(b, b.rw().Acquire)
	e.refused(a.rw().TryAcquireRead, dsync.ErrBusy)
	late, later := e.join(a, a.rw().AcquireRead), e.join(c, c.rw().AcquireRead)
	e.ok(early.Release())
	l := e.granted(writer)
	e.stillWaits(late)
	e.ok(l.Release())
	e.granted(late)
	e.granted(later)
}

func smallRequestsWaitBehindALargeOne(e *env) {
	e.needOrder()
	e.needCounts()
	a, b, c := e.client(), e.client(), e.client()
	l := e.hold(a.permits(1, 3))
	large := e.join(b, b.permits(3, 3))
	e.refused(c.tryPermits(1, 3), dsync.ErrBusy)
	small := e.join(c, c.permits(1, 3))
	e.stillWaits(small)
	e.ok(l.Release())
	e.ok(e.granted(large).Release())
	e.granted(small)
}

func leavingWaiterAdmitsThoseBehindIt(e *env) {
	e.needOrder()
	a, b, c := e.client(), e.client(), e.client()
	e.hold(a.rw().AcquireRead)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	e.join(b, under(ctx, b.rw().Acquire))
	reader := e.join(c, c.rw().AcquireRead)
	e.stillWaits(reader)
	cancel()
	defer e.since(time.Now(), promptly, "the grant")
	e.granted(reader)
}

func releaseBetweenEnqueueAndWaitIsNoticed(e *env) {
	a, b := e.client(), e.client()
	l := e.hold(a.mutex().Acquire)
	released := make(chan error, 1)
	b.once(opWait, func(ctx context.Context, send request) error {
		released <- l.Release()
		return send(ctx)
	})
	w := e.start(b.mutex().Acquire)
	e.ok(receive(e, "the release", released))
	defer e.since(time.Now(), promptly, "the grant")
	e.granted(w)
}

func localQueueIsFirstInFirstOut(e *env) {
	c := e.client()
	l := e.hold(c.mutex().Acquire)
	var waiters []waiter
	for _, acquire := range []acquirer{
		c.mutex().Acquire, c.rw().AcquireRead, c.rw().Acquire, c.permits(1, 1), c.rw().AcquireRead, c.mutex().Acquire,
	} {
		waiters = append(waiters, e.joinLocally(acquire))
	}
	for _, w := range waiters {
		e.ok(l.Release())
		l = e.granted(w)
	}
}

// The writer's claim is slow to arrive, so the store alone would admit the reader.
func tryAcquireNeverJumpsTheLocalQueue(e *env) {
	c := e.client()
	e.hold(c.rw().AcquireRead)
	slow, arrive := context.WithCancel(e.ctx)
	defer arrive()
	c.once(opEnqueue, func(ctx context.Context, send request) error {
		<-slow.Done()
		return send(ctx)
	})
	e.start(c.rw().Acquire)
	e.await("the writer's claim to be sent", func() bool { return c.count(opEnqueue) == 2 })
	time.AfterFunc(moment, arrive)
	e.refused(c.rw().TryAcquireRead, dsync.ErrBusy)
}

func handoffNeedsNoRequest(e *env) {
	a, b := e.client(dsync.WithHandoff(patience)), e.client()
	first := e.hold(a.mutex().Acquire)
	remote := e.join(b, b.mutex().Acquire)
	local := e.joinLocally(a.mutex().Acquire)
	a.drop()
	e.ok(first.Release())
	second := e.granted(local)
	a.heal()
	e.rises(first.Token(), second.Token())
	e.stillWaits(remote)
	e.ok(second.Release())
	e.rises(second.Token(), e.granted(remote).Token())
}

func withoutHandoffTheStoresOrderHolds(e *env) {
	e.needOrder()
	type variant struct {
		handoff  time.Duration
		election bool
	}
	cases(e, map[string]variant{
		"off":      {},
		"over":     {handoff: time.Nanosecond},
		"election": {handoff: patience, election: true},
	}, func(e *env, v variant) {
		a, b := e.client(dsync.WithHandoff(v.handoff)), e.client()
		acquire := a.mutex().Acquire
		if v.election {
			acquire = a.campaign("value")
		}
		l := e.hold(acquire)
		time.Sleep(time.Nanosecond) // nothing below is sure to move the fake clock
		remote := e.join(b, b.mutex().Acquire)
		local := e.joinLocally(acquire)
		e.ok(l.Release())
		e.ok(e.granted(remote).Release())
		e.granted(local)
	})
}

func uncontendedLeaseTakesTwoCalls(e *env) {
	c := e.client()
	e.ok(e.hold(c.mutex().Acquire).Release())
	for o, want := range map[op]int{opEnqueue: 1, opRemove: 1, opWait: 0, opQueue: 0} {
		equal(e, "calls of "+string(o), c.count(o), want)
	}
}

func fewLocalWaitersReachTheStore(e *env) {
	const waiters, few = 40, 8
	c := e.client()
	l := e.hold(e.client().mutex().Acquire)
	e.join(c, c.mutex().Acquire)
	for range waiters - 2 {
		e.start(c.mutex().Acquire)
	}
	e.stillWaits(e.start(c.mutex().Acquire))
	if n := c.count(opEnqueue); n > few {
		e.Fatalf("%d of %d waiters reached the store", n, waiters)
	}
	e.heldOnlyBy(l)
}

func hotClientDoesNotStarveAnother(e *env) {
	e.needOrder()
	hot, other := e.client(), e.client()
	var turns atomic.Int64
	var stop atomic.Bool
	defer stop.Store(true)
	var loops []<-chan error
	for range 4 {
		loops = append(loops, spawn(func() (err error) {
			for err == nil && !stop.Load() {
				err = hot.mutex().Do(e.ctx, func(context.Context, *dsync.Lease) error {
					turns.Add(1)
					time.Sleep(time.Millisecond)
					return nil
				})
			}
			return err
		}))
	}
	e.await("the key to get hot", func() bool { return turns.Load() > 10 })
	for range 3 {
		before := make(chan int64, 1)
		other.once(opEnqueue, func(ctx context.Context, send request) error {
			defer func() { before <- turns.Load() }()
			return send(ctx)
		})
		l := e.hold(other.mutex().Acquire)
		// Ahead are a held claim and a waiting one, each good for 5 ms of
		// hand-offs and one turn more.
		if n := turns.Load() - <-before; n > 2*(5+2) {
			e.Fatalf("the hot client took %d turns while another waited", n)
		}
		e.ok(l.Release())
	}
	stop.Store(true)
	for _, loop := range loops {
		e.ok(receive(e, "the hot client to stop", loop))
	}
}

func connectionsStayBounded(e *env) {
	const keys = 100
	a, b := e.client(), e.client()
	if !b.network.used.Load() {
		e.Skip("the store is reached without a network")
	}
	before := b.network.link.Conns()
	for i := range keys {
		e.hold(dsync.NewMutex(a.Client, fmt.Sprint(i)).Acquire)
		e.join(b, dsync.NewMutex(b.Client, fmt.Sprint(i)).Acquire)
	}
	if n := b.network.link.Conns() - before; n > keys/2 {
		e.Fatalf("waiting on %d keys took %d more connections", keys, n)
	}
}
