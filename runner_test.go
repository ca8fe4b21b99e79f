package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

// hourly is due on each whole hour, one of which is the start of the fake clock.
type hourly struct{}

func (hourly) Next(t time.Time) time.Time { return t.Truncate(time.Hour).Add(time.Hour) }

func TestMaxHoldDoesNotCoverTheRecordingOfAJobsOutcome(t *testing.T) {
	for _, outcome := range []error{nil, errors.New("it failed")} {
		bubble(t, fmt.Sprint(outcome), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 90*time.Minute)
			defer cancel()
			store := memory.New()
			var tries atomic.Int64
			var replicas sync.WaitGroup
			for range 2 {
				var refusing atomic.Bool
				c := connect(t, swapper{store, func(_, _ string, send func() error) error {
					if refusing.Load() {
						return errors.New("refused")
					}
					return send()
				}})
				replicas.Go(func() {
					_ = dsync.NewJob(c, "k", hourly{}, dsync.WithMaxHold(time.Second)).Run(ctx, func(context.Context, time.Time, *dsync.Lease) error {
						if tries.Add(1) == 1 {
							refusing.Store(true)
							time.AfterFunc(6*time.Second, func() { refusing.Store(false) })
						}
						return outcome
					})
				})
			}
			if replicas.Wait(); tries.Load() != 1 {
				t.Errorf("there were %d tries, although the first returned at once", tries.Load())
			}
		})
	}
}

// A keeper is a backend that keeps its latest session.
type keeper struct {
	backend.Backend
	session atomic.Value
}

func (k *keeper) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := k.Backend.Open(ctx, cfg)
	if err == nil {
		k.session.Store(s)
	}
	return s, err
}

func TestJobKeepsItsNextDueTimeWhenTheStoreForgetsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 210*time.Minute)
		defer cancel()
		store, start := &keeper{Backend: memory.New()}, time.Now()
		c := connect(t, store)
		time.AfterFunc(90*time.Minute, func() {
			s := store.session.Load().(backend.Session)
			cell, err := s.Load(ctx, "job:k")
			if err := errors.Join(err, s.Swap(ctx, "job:k", cell.Value, "", 0)); err != nil {
				t.Error(err)
			}
		})
		var ran []time.Duration
		is(t, dsync.NewJob(c, "k", hourly{}).Run(ctx, func(_ context.Context, due time.Time, _ *dsync.Lease) error {
			ran = append(ran, due.Sub(start))
			return nil
		}), context.DeadlineExceeded)
		if want := []time.Duration{time.Hour, 2 * time.Hour, 3 * time.Hour}; !slices.Equal(ran, want) {
			t.Errorf("it ran at %v, want %v", ran, want)
		}
	})
}
