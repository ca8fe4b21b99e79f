package record_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/record/recordtest"
)

// A stalling store stamps a write when it arrives, as an API server does, and can commit it later.
type stalling struct {
	record.Store
	rig *rig

	mu      sync.Mutex // guards the rest
	down    bool
	stuck   *record.Record // the first write since the store went down
	arrived time.Time
}

func (s *stalling) List(ctx context.Context, sel record.Selector) ([]record.Record, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, 0, errLink
	}
	return s.Store.List(ctx, sel)
}

func (s *stalling) Put(ctx context.Context, r record.Record) (record.Record, error) {
	s.mu.Lock()
	down := s.down
	s.mu.Unlock()
	time.Sleep(10 * ms) // a renewal's list is quicker than its write
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case down:
		if s.stuck == nil {
			s.stuck, s.arrived = &r, time.Now()
		}
		return record.Record{}, errLink
	case s.stuck != nil:
		s.rig.offset.Store(int64(time.Until(s.arrived)))
		_, _ = s.Store.Put(ctx, *s.stuck)
		s.rig.offset.Store(0)
		s.stuck = nil
	}
	return s.Store.Put(ctx, r)
}

func (s *stalling) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// A write that lands during a renewal can carry a stamp from long before it. A newcomer
// times the session's expiry from that stamp. All clocks agree here.
func TestNewcomerNeverGetsPastAHolderWhoseWriteLandedLate(t *testing.T) {
	run(t, func(r *rig) {
		const ttl = time.Minute
		l := &link{Store: r.store, rig: r}
		store := &stalling{Store: l, rig: r}
		holder, err := dsync.NewClient(recordtest.Backend{Store: store}, dsync.WithNamespace("ns"), dsync.WithTTL(ttl), dsync.WithLogger(zap.NewNop()))
		r.check(err)
		defer holder.Close()
		lease, err := dsync.NewMutex(holder, "k").Acquire(ctx)
		r.check(err)

		store.setDown(true)
		time.Sleep(40*time.Second + 3*ms)
		store.setDown(false)
		for version := r.records("session")[0].Version; r.records("session")[0].Version == version; {
			time.Sleep(ms)
		}
		time.Sleep(100 * ms)
		l.crash()
		r.check(lease.Err())

		for began := time.Now(); lease.Err() == nil; time.Sleep(time.Second) {
			newcomer := r.clientWith(ttl)
			_, err := newcomer.mutex("k").TryAcquire(ctx)
			if !errors.Is(err, dsync.ErrBusy) && lease.Err() == nil {
				got := time.Now()
				<-lease.Context().Done()
				r.Fatalf("a try %v after the renewal returned %v, and the holder was told %v later", got.Sub(began), err, time.Since(got))
			}
			_ = newcomer.Close()
		}
	})
}
