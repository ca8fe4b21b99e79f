package engine

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// ObservePeriod is how often an observer reads a queue that announces no change.
func (e *Engine) ObservePeriod() time.Duration { return min(renewalPeriod(e.TTL), time.Second) }

// Observe yields what read returns, and then each result that is not the same. It
// calls read when the store announces a change in key's queue, and also after each
// period, since a store need not announce an expiry or an outage.
func Observe[T any](ctx context.Context, e *Engine, key string, period time.Duration, read func() (T, error), same func(a, b T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		changed, stop := e.watch(key)
		defer stop()

		var last, zero T
		var seen, blind bool
		for {
			current, err := read()
			switch {
			case ctx.Err() != nil || errors.Is(err, ErrClosed):
				return
			case err == nil:
				if (!seen || !same(current, last)) && !yield(current, nil) {
					return
				}
				last, seen, blind = current, true, false
			case errors.Is(err, ErrUnavailable):
				if !blind && !yield(zero, err) {
					return
				}
				seen, blind = false, true
				continue // read has waited already
			default:
				yield(zero, err)
				return
			}
			e.awaitChange(ctx, key, period, changed)
		}
	}
}

// awaitChange returns when it is time to read key's queue again. It is called without the mutex.
func (e *Engine) awaitChange(ctx context.Context, key string, period time.Duration, changed <-chan struct{}) {
	for {
		select {
		case <-time.After(period):
			if s := e.Session(); s != nil && s.follower != nil && s.follower.Follows(key) {
				continue
			}
		case <-changed:
		case <-ctx.Done():
		case <-e.closing.Done():
		}
		return
	}
}

// watch signals on changed whenever key's queue may have changed,
// until stop is called or Shutdown begins. It is called without the mutex.
func (e *Engine) watch(key string) (changed <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(e.closing)
	events := make(chan struct{}, 1)
	var running sync.WaitGroup
	running.Add(1)
	started := e.Go(func() {
		defer running.Done()
		for retry := e.NewRetry(); ctx.Err() == nil; retry.Pause(ctx) {
			if s, err := e.AwaitSession(ctx); err == nil {
				_ = s.Watch(ctx, key, func() { tasks.Nudge(events) }) // the observer's own reads report outages
			}
		}
	})
	if !started {
		running.Done()
	}
	return events, func() {
		cancel()
		running.Wait()
	}
}
