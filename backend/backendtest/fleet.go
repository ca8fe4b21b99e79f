package backendtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

// shardWork is the function that [dsync.Shards.Run] calls.
type shardWork = func(ctx context.Context, shard int, l *dsync.Lease) error

func idleShard(ctx context.Context, _ int, _ *dsync.Lease) error {
	<-ctx.Done()
	return nil
}

// slowToStop returns work that goes on for d after its context has ended.
func slowToStop(d time.Duration) shardWork {
	return func(ctx context.Context, _ int, _ *dsync.Lease) error {
		<-ctx.Done()
		time.Sleep(d)
		return nil
	}
}

func (c *client) shards(n int, opts ...dsync.Option) *dsync.Shards {
	return dsync.NewShards(c.Client, key, n, opts...)
}

// A fleet is the workers on key. It records their calls, and fails the test if two
// calls for one shard overlap or come with tokens out of order.
type fleet struct {
	e    *env
	n    int
	opts []dsync.Option
	work shardWork // for workers started from now on

	mu    sync.Mutex // guards calls, their field returned, and each worker's field crashed
	calls []*shardCall
}

// A worker is one call of Run.
type worker struct {
	*client
	name    string
	cancel  context.CancelFunc
	result  func() error // waits for Run to return
	crashed bool
}

// A shardCall is one call of a worker's function.
type shardCall struct {
	worker   *worker
	shard    int
	ctx      context.Context
	lease    *dsync.Lease
	began    time.Time
	returned bool
}

// A layout has the call that works on each shard.
type layout []*shardCall

// fleet skips the test on a store that cannot share out shards.
func (e *env) fleet(n int, opts ...dsync.Option) *fleet {
	e.needEdits()
	return &fleet{e: e, n: n, opts: opts, work: idleShard}
}

// start runs a worker on a client of its own, with name as its owner.
func (f *fleet) start(name string, opts ...dsync.ClientOption) *worker {
	return f.startOn(f.e.client(append(opts, dsync.WithOwner(name))...), name)
}

func (f *fleet) startOn(c *client, name string) *worker {
	ctx, cancel := context.WithCancel(f.e.Context())
	w, work := &worker{client: c, name: name, cancel: cancel}, f.work
	done := spawn(func() error {
		return c.shards(f.n, f.opts...).Run(ctx, func(ctx context.Context, shard int, l *dsync.Lease) error {
			defer f.begin(&shardCall{worker: w, shard: shard, ctx: ctx, lease: l, began: time.Now()})()
			return work(ctx, shard, l)
		})
	})
	w.result = sync.OnceValue(func() (err error) {
		select {
		case err = <-done:
		case <-time.After(patience):
			f.e.Errorf("waited %v for Run of %s to return", patience, name)
		}
		return err
	})
	f.e.Cleanup(func() {
		c.heal()
		cancel()
		_ = w.result()
	})
	return w
}

// begin checks and records a call, and returns the function that records its end.
func (f *fleet) begin(c *shardCall) (end func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, old := range f.calls {
		if old.shard != c.shard {
			continue
		}
		// A lease that was preempted and then lost still gives the first reason.
		err := old.lease.Err()
		gone := errors.Is(err, dsync.ErrLost) || err != nil && old.worker.crashed
		if !old.returned && !gone {
			f.e.Errorf("%s started on shard %d while %s worked on it", c.worker.name, c.shard, old.worker.name)
		}
		if old.lease != c.lease && old.lease.Token() >= c.lease.Token() {
			f.e.Errorf("on shard %d, token %d came after token %d", c.shard, c.lease.Token(), old.lease.Token())
		}
	}
	f.calls = append(f.calls, c)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		c.returned = true
	}
}

// stop has w leave, and waits until it has.
func (f *fleet) stop(w *worker) {
	f.e.Helper()
	w.cancel()
	f.e.is(w.result(), context.Canceled)
}

// crash cuts w off from the store, until its link is healed.
func (f *fleet) crash(w *worker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w.crashed = true
	w.cut()
}

// history returns the calls so far.
func (f *fleet) history() []*shardCall {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

// layout has nil for a shard on which no call works with a live context.
func (f *fleet) layout() layout {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := make(layout, f.n)
	for _, c := range f.calls {
		if !c.returned && c.ctx.Err() == nil {
			now[c.shard] = c
		}
	}
	return now
}

// of returns the shards that w has.
func (l layout) of(w *worker) (shards []int) {
	for i, c := range l {
		if c != nil && c.worker == w {
			shards = append(shards, i)
		}
	}
	return shards
}

// settles checks that within d these workers have all the shards, in shares that differ by
// at most one. On the fake clock it also checks that nothing moves afterwards.
func (f *fleet) settles(d time.Duration, workers ...*worker) (settled layout) {
	f.e.Helper()
	f.e.within(d, "the shards to settle", func() bool {
		settled = f.layout()
		total, shares := 0, make([]int, len(workers))
		for i, w := range workers {
			shares[i] = len(settled.of(w))
			total += shares[i]
		}
		return total == f.n && slices.Max(shares)-slices.Min(shares) <= 1
	})
	if f.e.store.FakeClock {
		f.stays(giveUp, settled)
	}
	return settled
}

// settledAfter is settles for changes that overlap, during which the shares can be even
// for a moment. It is for the fake clock.
func (f *fleet) settledAfter(d time.Duration, workers ...*worker) layout {
	f.e.Helper()
	time.Sleep(d)
	return f.settles(0, workers...)
}

// stays checks that the layout is want after d, with no call meanwhile. It is for the fake clock.
func (f *fleet) stays(d time.Duration, want layout) {
	f.e.Helper()
	before := len(f.history())
	time.Sleep(d)
	equal(f.e, "calls while nothing should move", len(f.history())-before, 0)
	equal(f.e, "whether the same calls go on", slices.Equal(f.layout(), want), true)
}

// moved checks that since the layout before, each of these shards has got one new call and
// no other shard has got any.
func (f *fleet) moved(before layout, want []int) {
	f.e.Helper()
	calls := f.history()
	last := len(calls) - 1
	for !slices.Contains(before, calls[last]) {
		last--
	}
	var got []int
	for _, c := range calls[last+1:] {
		got = append(got, c.shard)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		f.e.Fatalf("shards %v moved, want %v", got, want)
	}
}

// grow starts a worker for each name in turn, and lets the shards settle after each.
func (f *fleet) grow(names ...string) (workers []*worker, settled layout) {
	f.e.Helper()
	for _, name := range names {
		workers = append(workers, f.start(name))
		settled = f.settles(patience, workers...)
	}
	return workers, settled
}

// hasOwners checks that Owners agrees with a layout.
func (f *fleet) hasOwners(c *client, l layout) {
	f.e.Helper()
	want := make([]dsync.Member, f.n)
	for i, call := range l {
		if call != nil {
			want[i] = dsync.Member{Owner: call.worker.name, Token: call.lease.Token()}
		}
	}
	f.e.sameMembers(want...)(c.shards(f.n).Owners(f.e.ctx))
}
