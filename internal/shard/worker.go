package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/group"
)

// Work is the caller's function.
type Work func(ctx context.Context, shard int, l *engine.Lease) error

// A worker is one call of Run.
type worker struct {
	engine  *engine.Engine
	request engine.Request // with the caller's key
	work    Work
	seat    *group.Seat
	fail    context.CancelCauseFunc // ends Run
	changed chan struct{}           // a task has got its lease, or has ended
	running sync.WaitGroup          // the tasks

	planner planner // only steer uses these two
	rival   int     // the other number of shards that was last logged

	mu    sync.Mutex    // guards tasks, and their fields
	tasks map[int]*task // by shard
}

// Run works on a share of n shards until ctx ends. r is the request for each shard, but
// with the caller's key.
func Run(ctx context.Context, e *engine.Engine, r engine.Request, n int, delay time.Duration, work Work) error {
	w := &worker{engine: e, request: r, work: work, changed: make(chan struct{}, 1), planner: planner{n: n, delay: delay}, tasks: make(map[int]*task)}
	working, fail, done := engine.Enclose(ctx)
	defer done()
	w.fail = fail
	if err := w.join(working); err != nil {
		return err
	}
	last := w.steer(working)

	// If the work is slow to stop, this lets the others take each shard as it is released.
	last.Leaving = true
	w.seat.Set(last.encode())
	w.running.Wait()
	w.seat.Leave(e.Life())
	switch err := context.Cause(working); {
	case ctx.Err() != nil:
		return fmt.Errorf("dsync: key %q: %w", r.Key, ctx.Err())
	case errors.Is(err, engine.ErrClosed):
		return engine.KeyError(engine.ErrClosed, r.Key, nil)
	default:
		return fmt.Errorf("%w (among the shards of key %q)", err, r.Key)
	}
}

func (w *worker) join(ctx context.Context) error {
	defer w.engine.ListWait(w.request)()
	_, err := engine.AskPatiently(ctx, w.engine, w.request, func(_ context.Context, s *engine.Session) (struct{}, error) {
		return struct{}{}, s.CheckEditor()
	})
	if err == nil {
		w.seat, err = group.Take(ctx, w.engine, w.request, GroupKey(w.request.Key), w.planner.card(nil).encode())
	}
	return err
}

// steer keeps the tasks in line with the group until ctx ends. It returns the last card
// that it published.
func (w *worker) steer(ctx context.Context) (published card) {
	published = w.planner.card(nil)
	for ctx.Err() == nil {
		view, moved, err := w.seat.View()
		if err != nil {
			w.fail(err)
			break
		}
		if view.Current() {
			w.planner.see(view.Members, view.Self, time.Now())
		}
		var lapsed <-chan time.Time
		if next := w.planner.expire(time.Now()); !next.IsZero() {
			lapsed = time.After(time.Until(next))
		}
		share := w.planner.share(w.holds())
		w.reportRival()
		for again := true; again; {
			w.reconcile(ctx, share, view.Current())
			holds := w.holds()
			if ctx.Err() != nil { // the tasks are ending, and the card should show what the worker had
				break
			}
			published = w.planner.card(holds)
			w.seat.Set(published.encode())
			select {
			case <-w.changed:
				continue
			case <-moved:
			case <-lapsed:
			case <-ctx.Done():
			}
			again = false
		}
	}
	return published
}

func (w *worker) reportRival() {
	rival := w.planner.rivalCount()
	if rival != 0 && rival != w.rival {
		w.engine.LogError("dsync: other workers have another number of shards; taking none until they have left",
			zap.String("key", w.request.Key), zap.Int("shards", w.planner.n), zap.Int("theirs", rival))
	}
	w.rival = rival
}

// holds returns the shards whose leases the worker has.
func (w *worker) holds() (shards set) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, t := range w.tasks {
		if t.lease != nil {
			shards.add(i)
		}
	}
	return shards
}

// reconcile starts a task for each shard of share, and stops the other tasks. A worker that
// is not in the group has no share to go by. It keeps what it holds, and waits for nothing.
func (w *worker) reconcile(ctx context.Context, share set, seated bool) {
	w.mu.Lock()
	var unwanted []*task
	for i, t := range w.tasks {
		if !t.stopped && (seated && !share.has(i) || !seated && t.lease == nil) {
			t.stopped, unwanted = true, append(unwanted, t)
		}
	}
	var wanted []int
	for i := range share.below(Max) {
		if seated && w.tasks[i] == nil {
			wanted = append(wanted, i)
		}
	}
	w.mu.Unlock()
	for _, t := range unwanted {
		t.stop()
	}
	for _, i := range wanted {
		w.start(ctx, i)
	}
}
