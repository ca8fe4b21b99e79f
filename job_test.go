package dsync_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/dsynctest"
)

func TestJobs(t *testing.T) {
	var runs atomic.Int64
	job := func(d time.Duration) func(context.Context, *dsync.Lease) error {
		return func(context.Context, *dsync.Lease) error {
			runs.Add(1)
			time.Sleep(d)
			return nil
		}
	}
	ran := func(t *testing.T, want int64) {
		t.Helper()
		if got := runs.Swap(0); got != want {
			t.Errorf("it ran %d times, want %d", got, want)
		}
	}
	cron := func(t *testing.T, every, takes time.Duration) {
		store := dsynctest.NewStore(t)
		var replicas sync.WaitGroup
		for range 3 {
			p := dsync.NewPeriodic(store.Client(), "cron", every)
			for period := range 5 {
				replicas.Go(func() {
					time.Sleep(time.Duration(period) * every)
					if _, err := p.Do(t.Context(), job(takes)); err != nil {
						t.Error(err)
					}
				})
			}
			time.Sleep(time.Second)
		}
		replicas.Wait()
	}
	bubble(t, "a 50 ms job on three replicas a second apart runs once a period", func(t *testing.T) {
		cron(t, time.Minute, 50*time.Millisecond)
		ran(t, 5)
	})
	bubble(t, "so does a job that overruns its period", func(t *testing.T) {
		cron(t, time.Minute, 65*time.Second)
		ran(t, 5)
	})
	bubble(t, "a mark lasts for its retention", func(t *testing.T) {
		once := dsync.NewOnce(dsynctest.NewStore(t).Client(), "k", dsync.WithRetention(time.Hour))
		for _, want := range []int64{1, 0, 1} {
			is(t, once.Do(t.Context(), job(0)), nil)
			ran(t, want)
			time.Sleep(31 * time.Minute)
		}
	})
	bubble(t, "a success is recorded through a blip, and during Shutdown", func(t *testing.T) {
		store := dsynctest.NewStore(t)
		c := store.Client()
		is(t, dsync.NewOnce(c, "k").Do(t.Context(), func(ctx context.Context, _ *dsync.Lease) error {
			go c.Shutdown(t.Context()) //nolint:errcheck // the mark shows whether it waited
			<-ctx.Done()
			store.Down()
			time.AfterFunc(4*time.Second, store.Up)
			return nil
		}), nil)
		is(t, dsync.NewOnce(store.Client(), "k").Do(t.Context(), job(0)), nil)
		ran(t, 0)
	})
	bubble(t, "the longest wait covers an outage", func(t *testing.T) {
		store := dsynctest.NewStore(t)
		store.Down()
		start := time.Now()
		is(t, dsync.NewOnce(store.Client(), "k", dsync.WithMaxWait(4*time.Second)).Do(t.Context(), job(0)), dsync.ErrUnavailable)
		if took := time.Since(start); took != 4*time.Second {
			t.Errorf("it took %v", took)
		}
	})
	bubble(t, "a MultiMutex starts again if it loses a key while it waits", func(t *testing.T) {
		store := dsynctest.NewStore(t)
		last := hold(t, dsync.NewMutex(store.Client(), "z").Acquire)
		time.AfterFunc(time.Second, func() { store.Lose("a") })
		time.AfterFunc(2*time.Second, func() { _ = last.Release() })
		is(t, dsync.NewMultiMutex(store.Client(), []string{"z", "a"}).Do(t.Context(), func(_ context.Context, held map[string]*dsync.Lease) error {
			return held["a"].Err()
		}), nil)
	})
}
