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

// A forgetful store confirms edits and then loses them, as Redis can in a failover.
type forgetful struct {
	backend.Backend
	forgets atomic.Bool
}

type forgetfulSession struct {
	backend.Session
	backend.Editor
	store *forgetful
}

func (f *forgetful) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := f.Backend.Open(ctx, cfg)
	editor, _ := backend.As[backend.Editor](s)
	return forgetfulSession{s, editor, f}, err
}

func (s forgetfulSession) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	if s.store.forgets.Load() {
		return nil
	}
	return s.Editor.SetValue(ctx, c, stamp)
}

func TestShardsSettleAfterTheStoreLosesAnEdit(t *testing.T) {
	bubble(t, "four workers", func(t *testing.T) {
		store := memory.New()
		failover := &forgetful{Backend: store}
		s := startWorker(t, store, 4, idle)
		failover.forgets.Store(true)
		startWorker(t, failover, 4, idle)
		startWorker(t, store, 4, idle)
		failover.forgets.Store(false)
		startWorker(t, store, 4, idle)
		time.Sleep(2 * shardTTL)
		allOwned(t, s)
	})
}
