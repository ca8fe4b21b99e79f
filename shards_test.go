package dsync_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

const shardTTL = 5 * time.Second

// startWorker runs a worker until the test ends, and gives it a second to settle.
func startWorker(t *testing.T, b backend.Backend, n int, f func(context.Context, int, *dsync.Lease) error, opts ...dsync.Option) *dsync.Shards {
	s := dsync.NewShards(connect(t, b, dsync.WithTTL(shardTTL)), "k", n, opts...)
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(t.Context(), f) })
	t.Cleanup(running.Wait)
	time.Sleep(time.Second)
	return s
}

func idle(ctx context.Context, _ int, _ *dsync.Lease) error {
	<-ctx.Done()
	return nil
}

func allOwned(t *testing.T, s *dsync.Shards) {
	t.Helper()
	owners, err := s.Owners(t.Context())
	is(t, err, nil)
	if i := slices.Index(owners, dsync.Member{}); i >= 0 {
		t.Fatalf("shard %d is vacant", i)
	}
}

func TestShardWhoseWorkHangsIsTakenAgainAfterALoss(t *testing.T) {
	for _, workers := range []int{1, 2} {
		bubble(t, fmt.Sprint(workers, " workers"), func(t *testing.T) {
			const maxHold = time.Minute
			store := memory.New()
			var calls atomic.Int64
			hangsOnce := func(ctx context.Context, _ int, _ *dsync.Lease) error {
				if calls.Add(1) == 1 {
					ctx = t.Context()
				}
				<-ctx.Done()
				return nil
			}
			var s *dsync.Shards
			for range workers {
				s = startWorker(t, store, 1, hangsOnce, dsync.WithMaxHold(maxHold))
			}
			time.Sleep(maxHold + 2*shardTTL)
			allOwned(t, s)
			if n := calls.Load(); n != 2 {
				t.Errorf("the work was called %d times, want 2", n)
			}
		})
	}
}
