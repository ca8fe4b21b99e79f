package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/dsynctest"
)

// shows compares a snapshot with lines such as "held mutex k 2s token".
func shows(t *testing.T, c *dsync.Client, want ...string) {
	t.Helper()
	synctest.Wait()
	s := c.Snapshot()
	var got []string
	for i, a := range slices.Concat(s.Held, s.Waiting) {
		line := fmt.Sprint(a.Primitive, " ", a.Key, " ", time.Since(a.Since))
		if i < len(s.Held) {
			line = "held " + line
		}
		if a.Token != 0 {
			line += " token"
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the snapshot is\n%q, want\n%q", got, want)
	}
}

func TestSnapshot(t *testing.T) {
	bubble(t, "has all waiters, though the store sees one", func(t *testing.T) {
		p := newTap(memory.New())
		c := connect(t, p)
		m := dsync.NewMutex(c, "k", dsync.WithLabel("stock"))
		op := dsync.Operation{Primitive: "mutex", Key: "k", Label: "stock"}
		held := []dsync.Activity{{Operation: op, Token: hold(t, m.Acquire).Token(), Since: time.Now()}}
		ctx, cancel := context.WithCancel(t.Context())
		var waiting []dsync.Activity
		for range 99 {
			time.Sleep(time.Millisecond)
			begin(ctx, m.Acquire)
			waiting = append(waiting, dsync.Activity{Operation: op, Since: time.Now()})
		}
		p.set(hang)
		if s := c.Snapshot(); !slices.Equal(s.Held, held) || !slices.Equal(s.Waiting, waiting) {
			t.Errorf("the snapshot is %+v", s)
		}
		p.set(nil)
		cancel()
		shows(t, c, "held mutex k 99ms token")
	})

	bubble(t, "counts a lease from its grant or its hand-off", func(t *testing.T) {
		store := memory.New()
		other, c := hold(t, dsync.NewMutex(connect(t, store), "k").Acquire), connect(t, store, dsync.WithHandoff(time.Minute))
		m := dsync.NewMutex(c, "k")
		first, second := begin(t.Context(), m.Acquire), begin(t.Context(), m.Acquire)
		time.Sleep(6 * time.Second)
		is(t, other.Release(), nil)
		time.Sleep(time.Second)
		shows(t, c, "held mutex k 1s token", "mutex k 7s")
		is(t, first.lease.Release(), nil)
		time.Sleep(2 * time.Second)
		shows(t, c, "held mutex k 2s token")
		if got := c.Snapshot().Held[0].Token; got != second.lease.Token() || got != first.lease.Token()+1 {
			t.Errorf("the token is %v after a hand-off from %v", got, first.lease.Token())
		}
		is(t, second.lease.Release(), nil)
		shows(t, c)
	})

	bubble(t, "covers every primitive", func(t *testing.T) {
		c, ctx := dsynctest.NewStore(t).Client(), t.Context()
		work := func(ctx context.Context, _ *dsync.Lease) error { <-ctx.Done(); return nil }
		var want []string
		for _, p := range []struct {
			name string
			call func(key string) error
		}{
			{"semaphore", func(key string) error { return dsync.NewSemaphore(c, key, 3).Do(ctx, 2, work) }},
			{"election", func(key string) error { return dsync.NewElection(c, key).Run(ctx, "v", work) }},
			{"once", func(key string) error { return dsync.NewOnce(c, key).Do(ctx, work) }},
			{"periodic", func(key string) error { return errOf(dsync.NewPeriodic(c, key, time.Hour).Do(ctx, work)) }},
			{"gate", func(key string) error {
				return dsync.NewGate(c, key, 1, dsync.Rate{N: 1, Per: time.Second}).Do(ctx, work)
			}},
		} {
			for range 2 {
				go func() { _ = p.call(p.name) }()
				synctest.Wait()
			}
			want = slices.Insert(want, len(want)/2, fmt.Sprintf("held %s %[1]s 0s token", p.name))
			want = append(want, fmt.Sprintf("%s %[1]s 0s", p.name))
		}
		shows(t, c, want...)
		if s := c.Snapshot(); !s.Held[0].Shared || !s.Waiting[0].Shared || s.Held[1].Shared {
			t.Errorf("only the semaphore is shared: %+v", s)
		}
	})

	bubble(t, "has waits for a rate", func(t *testing.T) {
		c, rate := connect(t, memory.New()), dsync.Rate{N: 1, Per: 10 * time.Second}
		l, g := dsync.NewLimiter(c, "l", rate), dsync.NewGate(c, "g", 1, rate)
		is(t, l.Wait(t.Context()), nil)
		first := hold(t, g.Acquire)
		go func() { _ = l.Wait(t.Context()) }()
		time.Sleep(time.Second)
		begin(t.Context(), g.Acquire)
		time.Sleep(time.Second)
		is(t, first.Release(), nil)
		shows(t, c, "limiter l 2s", "gate g 1s token")
		time.Sleep(11 * time.Second)
		shows(t, c, "held gate g 3s token")
	})

	bubble(t, "has a Lock that waits for a holder whose lease was lost", func(t *testing.T) {
		store := dsynctest.NewStore(t)
		c := store.Client()
		m := dsync.NewMutex(c, "k")
		m.Lock()
		go m.Lock()
		time.Sleep(time.Second)
		shows(t, c, "held mutex k 1s token", "mutex k 1s")
		store.Lose("k")
		shows(t, c, "mutex k 1s token")
		store.Lose("k")
		shows(t, c, "mutex k 1s")
		m.Unlock()
		shows(t, c, "held mutex k 0s token")
	})

	bubble(t, "has a TryLock that gives back a lease which it cannot use", func(t *testing.T) {
		p := newTap(memory.New())
		c := connect(t, p)
		m := dsync.NewMutex(c, "k")
		m.Lock()
		defer m.Unlock()
		is(t, c.Evict(t.Context(), "k", c.Snapshot().Held[0].Token), nil)
		time.Sleep(time.Minute)
		p.set(slowly("Remove", time.Second/2))
		go m.TryLock()
		time.Sleep(time.Second / 4)
		shows(t, c, "mutex k 250ms")
		time.Sleep(time.Second)
		shows(t, c)
	})

	bubble(t, "has calls that wait for the store", func(t *testing.T) {
		p := newTap(memory.New())
		c := connect(t, p)
		p.set(func(_ context.Context, method string) error {
			if method == "Enqueue" {
				return backend.Permanent(errors.New("no permission"))
			}
			return errors.New("down")
		})
		go dsync.NewMutex(c, "m").Lock()
		synctest.Wait()
		go func() {
			_ = dsync.NewOnce(c, "o").Do(t.Context(), func(context.Context, *dsync.Lease) error { return nil })
		}()
		time.Sleep(2500 * time.Millisecond)
		synctest.Wait()
		if s := c.Snapshot(); len(s.Waiting) != 2 || time.Since(s.Waiting[0].Since) != 2500*time.Millisecond || s.Waiting[1].Since != s.Waiting[0].Since {
			t.Errorf("the waiters are %+v", s.Waiting)
		}
		p.set(nil)
		time.Sleep(3 * time.Second)
		shows(t, c, "held mutex m 2.5s token")
	})

	bubble(t, "has the last renewal and the round trip", func(t *testing.T) {
		p := newTap(memory.New())
		c := connect(t, p, dsync.WithTTL(8*time.Second))
		opened := time.Now()
		p.set(slowly("Renew", 30*time.Millisecond))
		time.Sleep(3 * time.Second)
		p.set(func(context.Context, string) error { return backend.ErrExpired })
		if s := c.Snapshot(); s.Renewed.Sub(opened) != 2*time.Second || s.RoundTrip != 30*time.Millisecond {
			t.Errorf("renewed after %v with a round trip of %v", s.Renewed.Sub(opened), s.RoundTrip)
		}
		time.Sleep(time.Minute)
		if got := c.Snapshot().Renewed.Sub(opened); got != 2*time.Second {
			t.Errorf("with no session, the last renewal came after %v", got)
		}
	})

	bubble(t, "has a lease that Close has left, until it expires", func(t *testing.T) {
		c := connect(t, memory.New())
		hold(t, dsync.NewMutex(c, "k").Acquire)
		is(t, c.Close(), context.DeadlineExceeded)
		shows(t, c, "held mutex k 1s token")
		time.Sleep(15 * time.Second)
		shows(t, c)
	})
}

// The list is many batches long, and changes while several snapshots read it.
func TestSnapshotOfABusyClient(t *testing.T) {
	const steady = 2000
	c := connect(t, memory.New())
	for i := range steady {
		l := hold(t, dsync.NewMutex(c, strconv.Itoa(i)).Acquire)
		defer func() { is(t, l.Release(), nil) }()
	}
	ctx, cancel := context.WithCancel(t.Context())
	var lockers, readers sync.WaitGroup
	for range 600 {
		lockers.Go(func() {
			for dsync.NewMutex(c, "hot").Do(ctx, func(context.Context, *dsync.Lease) error { return nil }) == nil {
			}
		})
	}
	for range 3 {
		readers.Go(func() {
			for range 10 {
				s, seen := c.Snapshot(), make(map[string]bool)
				for _, a := range s.Held {
					if seen[a.Key] {
						t.Errorf("key %q is held twice", a.Key)
					}
					seen[a.Key] = true
				}
				if delete(seen, "hot"); len(seen) != steady || len(s.Waiting) > 600 {
					t.Errorf("%d steady leases and %d waiters", len(seen), len(s.Waiting))
				}
			}
		})
	}
	readers.Wait()
	cancel()
	lockers.Wait()
}
