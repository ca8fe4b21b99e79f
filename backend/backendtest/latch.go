package backendtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

var latchTests = suite{
	quick: []test{latchKeepsItsFormat, latchNeedsCells},
	core: []test{
		latchOpensWhenEveryPartIsDone, latchSharesItsWrites, latchResetStartsANewBatch, latchIgnoresALateWrite,
		latchRetentionRunsFromTheLastDone, latchWaitGivesUp, latchRefusesInvalidArguments, latchRefusesForeignData,
	},
	coreTimed: []test{latchRidesOutAnOutage, latchOutlivesItsCaller},
}

func (c *client) latch(n int, opts ...dsync.Option) *dsync.Latch {
	return dsync.NewLatch(c.Client, key, n, opts...)
}

func (e *env) pending(l *dsync.Latch, want ...int) {
	e.Helper()
	got, err := l.Pending(e.ctx)
	if e.ok(err); !slices.Equal(got, want) {
		e.Fatalf("parts %v are pending, want %v", got, want)
	}
}

func (e *env) awaitLatch(l *dsync.Latch) <-chan error {
	return spawn(func() error { return l.Wait(e.ctx) })
}

// latchCalls calls each method of l, and returns the errors.
func (e *env) latchCalls(l *dsync.Latch) []error {
	ctx := e.timeout(patience)
	return []error{l.Done(ctx, 0), l.Wait(ctx), errOf(l.Pending(ctx)), l.Reset(ctx)}
}

// The key and the batch are as large as they can be. The value is "1 ", a byte with the
// batch's number and a bit that each write flips, and then a bit for each part.
func latchKeepsItsFormat(e *env) {
	e.needCounts()
	key, s := everyByte(512), e.session()
	latches := []*dsync.Latch{dsync.NewLatch(e.client().Client, key, 1000), dsync.NewLatch(e.client().Client, key, 1000)}
	s.plant("latch:"+key, "1 \x0a\xfc\xfb"+strings.Repeat("\xff", 122)+"\x3f")
	missing := []int{0, 1, 10, 998, 999}
	e.pending(latches[0], missing...)
	opened := e.awaitLatch(latches[0])
	e.crowd(len(missing), func(i int) error { return latches[i%2].Done(e.ctx, missing[i]) })
	e.ok(receive(e, "the latch to open", opened))
	cell, err := s.Load(e.ctx, "latch:"+key)
	all := strings.Repeat("\xff", 125)
	if e.ok(err); cell.Value != "1 \x0a"+all && cell.Value != "1 \x0b"+all {
		e.Fatalf("the open latch is stored as %q", cell.Value)
	}

	e.ok(latches[1].Reset(e.ctx))
	s.holds("latch:"+key, "1 \x0c")
	e.ok(latches[0].Done(e.ctx, 9))
	s.holds("latch:"+key, "1 \x0d\x00\x02")
}

func latchNeedsCells(e *env) {
	if !e.store.Uncounted {
		e.Skip("the store has cells")
	}
	for _, err := range e.latchCalls(e.client().latch(1)) {
		e.is(err, errors.ErrUnsupported)
	}
}

func latchOpensWhenEveryPartIsDone(e *env) {
	e.needCounts()
	c := e.client()
	a, b := c.latch(3), e.client().latch(3)
	equal(e, "requests by NewLatch", c.requests(), 0)
	e.pending(a, 0, 1, 2)
	opened := e.awaitLatch(a)
	for _, l := range []*dsync.Latch{a, b, b} {
		e.ok(l.Done(e.ctx, 1))
	}
	e.pending(b, 0, 2)
	e.ok(b.Done(e.ctx, 0))
	silent(e, time.Minute, "the latch opened", opened)
	for range 10 {
		before := c.count(opLoad)
		e.within(time.Second, "a poll", func() bool { return c.count(opLoad) > before })
	}
	e.ok(b.Done(e.ctx, 2))
	e.ok(e.returnsIn(time.Second, func() error { return <-opened }))
	e.pending(a)
	e.ok(b.Wait(e.ctx))
}

func latchSharesItsWrites(e *env) {
	e.needCounts()
	clients := []*client{e.client(), e.client()}
	var latches []*dsync.Latch
	for _, c := range clients {
		c.link().Delay(time.Millisecond)
		latches = append(latches, c.latch(1000))
	}
	e.crowd(999, func(i int) error { return latches[i%2].Done(e.ctx, i) })
	e.pending(latches[0], 999)
	// Without sharing, each round of requests would record one part.
	if swaps := clients[0].count(opSwap) + clients[1].count(opSwap); swaps > 4000 {
		e.Fatalf("999 parts took %d swaps", swaps)
	}
	e.ok(latches[0].Done(e.ctx, 999))
	e.ok(latches[1].Wait(e.ctx))
}

func latchResetStartsANewBatch(e *env) {
	e.needCounts()
	waiter, l := e.client(), e.client().latch(2)
	e.ok(l.Reset(e.ctx))
	resume := waiter.stall(opLoad)
	opened := e.awaitLatch(waiter.latch(2))
	e.crowd(2, func(i int) error { return l.Done(e.ctx, i) })
	e.ok(l.Reset(e.ctx))
	e.pending(l, 0, 1)
	resume()
	e.ok(l.Done(e.ctx, 0))
	silent(e, patience, "the latch opened", opened)
	e.ok(l.Done(e.ctx, 1))
	e.ok(receive(e, "the latch to open", opened))
}

// A write that seems to fail is retried, and the first copy lands after the Reset.
func latchIgnoresALateWrite(e *env) {
	e.needCounts()
	c, late := e.client(), make(chan request, 1)
	c.once(opSwap, func(_ context.Context, send request) error {
		late <- send
		return errInjected
	})
	l := c.latch(1)
	e.ok(l.Done(e.ctx, 0))
	e.ok(l.Reset(e.ctx))
	e.is(receive(e, "the first write", late)(e.ctx), backend.ErrConflict)
	e.pending(l, 0)
}

func latchRetentionRunsFromTheLastDone(e *env) {
	e.needCounts()
	const retention = 10 * time.Second
	l := e.client().latch(2, dsync.WithRetention(retention))
	for _, part := range []int{0, 1, 1, 1} {
		e.ok(l.Done(e.ctx, part))
		time.Sleep(retention - time.Millisecond)
	}
	e.pending(l)
	e.within(4*retention, "the parts to be forgotten", func() bool {
		missing, err := l.Pending(e.ctx)
		return err == nil && len(missing) == 2
	})
}

func latchOutlivesItsCaller(e *env) {
	e.needCounts()
	c := e.client()
	e.ok(c.latch(1).Done(e.ctx, 0))
	e.ok(c.Shutdown(e.ctx))
	time.Sleep(24 * time.Hour)
	e.ok(e.client().latch(1, dsync.WithMaxWait(0)).Wait(e.Context()))
}

func latchWaitGivesUp(e *env) {
	e.needCounts()
	c := e.client()
	for _, limit := range []time.Duration{0, 5 * time.Second} {
		began := time.Now()
		e.is(c.latch(1, dsync.WithMaxWait(limit)).Wait(e.ctx), dsync.ErrBusy)
		equal(e, "the wait", time.Since(began), limit)
	}
	e.is(c.latch(1).Wait(e.timeout(time.Second)), context.DeadlineExceeded)
	opened := e.awaitLatch(c.latch(1))
	synctest.Wait()
	e.ok(c.Shutdown(e.ctx))
	e.is(receive(e, "the wait to end", opened), dsync.ErrClosed)
}

func latchRidesOutAnOutage(e *env) {
	e.needCounts()
	cases(e, outages, func(e *env, outage func(faults)) {
		c := e.client()
		l := c.latch(1)
		outage(c.link())
		e.is(e.returnsIn(2*time.Second, func() error { return errOf(l.Pending(e.ctx)) }), dsync.ErrUnavailable)
		e.is(e.returnsIn(2*time.Second, func() error { return l.Reset(e.ctx) }), dsync.ErrUnavailable)
		e.is(l.Done(e.timeout(5*time.Second), 0), context.DeadlineExceeded)
		e.is(l.Wait(e.timeout(5*time.Second)), context.DeadlineExceeded)

		done, opened := spawn(func() error { return l.Done(e.ctx, 0) }), e.awaitLatch(l)
		silent(e, 30*time.Second, "Done returned", done)
		c.heal()
		e.ok(receive(e, "Done to return", done))
		e.ok(receive(e, "the latch to open", opened))
	})
}

func latchRefusesInvalidArguments(e *env) {
	c := e.client()
	for _, l := range []*dsync.Latch{
		new(dsync.Latch), dsync.NewLatch(nil, key, 1), dsync.NewLatch(c.Client, "", 1), dsync.NewLatch(c.Client, strings.Repeat("k", 513), 1),
		c.latch(-1), c.latch(0), c.latch(1001), c.latch(1, dsync.WithRetention(-1)), c.latch(1, dsync.WithRetention(2*decade)),
	} {
		for _, err := range e.latchCalls(l) {
			e.is(err, dsync.ErrInvalid)
		}
	}
	e.is(c.latch(3).Done(e.ctx, -1), dsync.ErrInvalid)
	e.is(c.latch(3).Done(e.ctx, 3), dsync.ErrInvalid)
	equal(e, "requests", c.requests(), 0)
}

func latchRefusesForeignData(e *env) {
	e.needCounts()
	cases(e, map[string]string{"a later format": "2 \x00\x01", "cut short": "1 ", "text": "hello"}, func(e *env, value string) {
		s := e.session()
		s.plant("latch:"+key, value)
		for _, err := range e.latchCalls(e.client().latch(1)) {
			e.foreign(err, "latch:"+key)
		}
		s.holds("latch:"+key, value)
	})
}
