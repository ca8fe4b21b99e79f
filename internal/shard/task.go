package shard

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/tasks"
)

// The pause before the caller's function is called again doubles from the first of these to
// the second. It starts afresh after a call that lasted as long as the second.
const firstPause, longestPause = 100 * time.Millisecond, 30 * time.Second

var errReturned = errors.New("the function returned nil before its context ended")

// A task gets one lease on one shard, and works under it.
type task struct {
	shard  int
	cancel context.CancelCauseFunc

	// The worker's mutex guards these. Once stopped is set, neither changes.
	lease   *engine.Lease // set when the work starts
	stopped bool
}

// stop ends a task whose field stopped has been set.
func (t *task) stop() {
	if t.lease != nil {
		t.lease.Preempt()
	}
	t.cancel(engine.ErrPreempted)
}

// start runs a task for a shard that has none.
func (w *worker) start(ctx context.Context, shard int) {
	t := &task{shard: shard}
	ctx, t.cancel = context.WithCancelCause(ctx)
	w.update(func() { w.tasks[shard] = t })
	w.running.Go(func() {
		defer w.forget(t)
		defer t.cancel(nil)
		if err := w.hold(ctx, t); err != nil && ctx.Err() == nil {
			w.fail(err)
		}
	})
}

// forget lets steer start another task for t's shard.
func (w *worker) forget(t *task) {
	w.update(func() {
		if w.tasks[t.shard] == t {
			delete(w.tasks, t.shard)
		}
	})
}

// update changes the tasks, and tells steer.
func (w *worker) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	tasks.Nudge(w.changed)
}

// hold returns once the lease has ended and been released. An error ends the whole worker.
func (w *worker) hold(ctx context.Context, t *task) error {
	r := w.request
	r.Key = Key(r.Key, t.shard)
	var l *engine.Lease
	var err error
	if w.engine.Guard(func() { l, err = w.engine.Acquire(ctx, r) }); err != nil {
		return err
	}
	if l == nil { // a hook panicked, and steer asks for the shard again
		tasks.Sleep(ctx, firstPause)
		return nil
	}
	w.update(func() {
		if !t.stopped {
			t.lease = l
		}
	})
	_, _ = l.Run(func(working context.Context) error { // a loss has been logged, and steer asks for the shard again
		if t.lease != nil {
			defer w.forgetIfHung(working, t)()
			w.repeat(working, t.shard, l)
		}
		return nil
	})
	if err := l.Err(); errors.Is(err, engine.ErrClosed) {
		return err
	}
	return nil
}

// forgetIfHung forgets t if its lease is lost and its work has not returned a TTL after it
// was told to. While t is on the worker's card, nobody asks for its shard. Call returned
// when the work has.
func (w *worker) forgetIfHung(working context.Context, t *task) (returned func()) {
	running, returned := context.WithCancel(context.Background())
	w.running.Go(func() {
		<-working.Done()
		for tasks.Sleep(running, w.engine.TTL) { // no context reports a loss that follows a preemption
			if _, lost := t.lease.Status(); lost != nil {
				w.forget(t)
				return
			}
		}
	})
	return returned
}

// repeat calls the caller's function until ctx ends.
func (w *worker) repeat(ctx context.Context, shard int, l *engine.Lease) {
	for pause := firstPause; l.Err() == nil && ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := w.work(ctx, shard, l)
		if errors.Is(l.Err(), engine.ErrReleased) { // by the function, which may do so again at once
			tasks.Sleep(w.engine.Closing(), firstPause)
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = errReturned
		}
		if time.Since(began) >= longestPause {
			pause = firstPause
		}
		w.engine.LogError("dsync: the work on a shard has stopped; calling it again", zap.String("key", w.request.Key),
			zap.String("label", w.request.Label), zap.Int("shard", shard), zap.Duration("pause", pause), zap.Error(err))
		tasks.Sleep(ctx, pause)
	}
}
