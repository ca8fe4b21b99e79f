package dsync_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

func TestQueuedWaiterReportsOnlyAnOutageThatLasts(t *testing.T) {
	for name, outage := range map[string]time.Duration{"lasts": time.Hour, "over": 100 * time.Millisecond} {
		bubble(t, name, func(t *testing.T) {
			store := memory.New()
			hold(t, dsync.NewMutex(connect(t, store), "k").Acquire)
			link := newTap(store)
			c, heals := connect(t, link), time.Now().Add(outage)
			link.set(func(_ context.Context, method string) error {
				if method == "Wait" && time.Now().Before(heals) {
					return errors.New("refused")
				}
				return nil
			})
			_, err := dsync.NewMutex(c, "k", dsync.WithMaxWait(3*time.Second)).Acquire(t.Context())
			is(t, err, dsync.ErrBusy)
			if errors.Is(err, dsync.ErrUnavailable) != (name == "lasts") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestEvictWhoseReplyIsLostSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := newTap(memory.New())
		c := connect(t, link)
		l := hold(t, dsync.NewMutex(c, "k").Acquire)
		link.set(func(_ context.Context, method string) error {
			if method == "Evicted" && link.count(method) == 1 {
				return errors.New("reply lost")
			}
			return nil
		})
		is(t, c.Evict(t.Context(), "k", l.Token()), nil)
	})
}

func TestExpiryDuringReleaseIsNoLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := newTap(memory.New())
		l := hold(t, dsync.NewMutex(connect(t, link, dsync.WithTTL(2*time.Second)), "k").Acquire)
		link.set(func(context.Context, string) error { return errors.New("refused") })
		time.AfterFunc(2100*time.Millisecond, func() { link.set(nil) })
		time.Sleep(1500 * time.Millisecond)
		is(t, l.Err(), nil)
		is(t, l.Release(), nil)
	})
}

func TestReleaseReportsALeftoverThatStillHoldsTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := newTap(memory.New())
		m := dsync.NewMutex(connect(t, link), "k")
		first, second := hold(t, m.Acquire), begin(t.Context(), m.Acquire)
		link.set(func(ctx context.Context, method string) error {
			if method == "Remove" && link.count(method) == 1 {
				return hang(ctx, method)
			}
			return nil
		})
		is(t, first.Release(), nil) // hands off, which leaves the waiter's own claim spare
		if !second.granted() {
			t.Fatal("there was no hand-off")
		}
		is(t, second.lease.Release(), dsync.ErrUnavailable)
	})
}
