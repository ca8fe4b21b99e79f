package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

const latchKey = "batch"

// A batch is one use of a latch, between two calls of Reset.
type batch struct {
	w                *world
	called, returned []time.Duration // of each part's Done; the world's mutex guards them
}

// runLatch runs one batch after another. It resets the latch as soon as it opens,
// so requests and calls of Done from one batch live on into the next.
func (w *world) runLatch() {
	d, n, clients := w.dice, pick(w.dice, 1, 2, 3, 9), 3
	if w.large {
		n, clients = 1000, 100
	}
	opts := pick(d, nil, []dsync.Option{dsync.WithRetention(time.Hour)})
	watcher := dsync.NewLatch(w.addClient(false).Client, latchKey, n, opts...)
	var latches []*dsync.Latch
	for range clients {
		latches = append(latches, dsync.NewLatch(w.addClient(true).Client, latchKey, n, opts...))
	}
	var calling sync.WaitGroup
	defer calling.Wait()
	for w.now() < w.length {
		b := &batch{w, slices.Repeat([]time.Duration{never}, n), slices.Repeat([]time.Duration{never}, n)}
		for part := range n {
			l, delay := pick(d, latches...), d.upTo(pick(d, ms, 300*ms, 3*time.Second))
			if w.large {
				l, delay = latches[part%clients], 0
			}
			calling.Go(func() { time.Sleep(delay); b.done(l, part) })
		}
		if b.await(watcher); w.large {
			fmt.Printf("sim: 1,000 parts from 100 clients, 40 ms from the store, opened a latch in %v\n", w.now())
			return
		}
		for l := pick(d, watcher, watcher, pick(d, latches...)); l.Reset(background) != nil; {
			time.Sleep(100 * ms)
		}
	}
}

func (b *batch) fail(format string, args ...any) {
	b.w.fail(latching, b.w.now(), nil, latchKey, format, args...)
}

func (b *batch) done(l *dsync.Latch, part int) {
	b.w.locked(func() { b.called[part] = b.w.now() })
	if err := l.Done(background, part); err != nil {
		b.fail("Done of part %d returned %v", part, err)
	}
	b.w.locked(func() { b.returned[part] = b.w.now() })
}

func (b *batch) times() (called, returned []time.Duration) {
	b.w.locked(func() { called, returned = slices.Clone(b.called), slices.Clone(b.returned) })
	return called, returned
}

// await calls Wait on a sound link, and checks Pending meanwhile.
func (b *batch) await(l *dsync.Latch) {
	ctx, cancel := context.WithTimeout(background, 5*time.Minute)
	var looking sync.WaitGroup
	looking.Go(func() {
		for b.checkPending(l); sleep(ctx, 200*ms); {
			b.checkPending(l)
		}
	})
	err := l.Wait(ctx)
	called, returned := b.times()
	if part := slices.Index(called, never); err == nil && part >= 0 {
		b.fail("the latch opened before Done was called for part %d", part)
	}
	if last := slices.Max(returned); err != nil || b.w.now() > last+time.Second+2*b.w.longestTrip() {
		b.fail("Wait returned %v, and the last Done had returned at %v", err, optional(last))
	}
	cancel()
	looking.Wait()
}

func (b *batch) checkPending(l *dsync.Latch) {
	began := b.w.now()
	pending, err := l.Pending(background)
	if err != nil {
		b.fail("Pending returned %v", err)
		return
	}
	called, returned := b.times()
	for part := range called {
		if _, listed := slices.BinarySearch(pending, part); listed && returned[part] < began {
			b.fail("part %d is pending, though its Done returned at %v", part, returned[part])
		} else if !listed && called[part] == never {
			b.fail("part %d is done, though Done was not called for it since the last Reset", part)
		}
	}
}
