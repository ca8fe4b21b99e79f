package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

func TestClaimGoesInHalfATTLAfterOneLostRequest(t *testing.T) {
	for _, ttl := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second} {
		// Each case returns once its claim is unwanted, and its request is lost.
		for name, abandon := range map[string]func(*testing.T, *dsync.Mutex, *tap){
			"Release": func(t *testing.T, m *dsync.Mutex, _ *tap) {
				go hold(t, m.Acquire).Release() //nolint:errcheck // the queue shows the result
			},
			"cancelled waiter": func(t *testing.T, m *dsync.Mutex, link *tap) {
				l := hold(t, dsync.NewMutex(connect(t, link.Backend), "k").Acquire)
				ctx, cancel := context.WithCancel(t.Context())
				w := begin(ctx, m.Acquire)
				cancel()
				<-w.done
				is(t, l.Release(), nil)
			},
		} {
			bubble(t, fmt.Sprint(name, ttl), func(t *testing.T) {
				link := newTap(memory.New())
				c := connect(t, link, dsync.WithTTL(ttl))
				link.set(func(ctx context.Context, method string) error {
					if method == "Remove" && link.count(method) == 1 {
						return hang(ctx, method)
					}
					return nil
				})
				abandon(t, dsync.NewMutex(c, "k"), link)
				time.Sleep(ttl / 2)
				noClaims(t, c)
			})
		}
	}
}

// claimByClaim is a store whose renewals report only the claims that they were asked about.
type claimByClaim struct{ backend.Backend }

type claimByClaimSession struct{ backend.Session }

func (b claimByClaim) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := b.Backend.Open(ctx, cfg)
	return claimByClaimSession{s}, err
}

func (s claimByClaimSession) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	r, err := s.Session.Renew(ctx, claims)
	r.Live = slices.DeleteFunc(r.Live, func(live backend.Ref) bool {
		return !slices.ContainsFunc(claims, func(asked backend.Ref) bool { return asked.ID == live.ID })
	})
	return r, err
}

func TestClaimGoesInHalfATTLAfterRemovalsHaveLongFailed(t *testing.T) {
	const ttl = 8 * time.Second
	for outage := 2 * ttl; outage <= 2*ttl+ttl/2; outage += ttl / 8 {
		bubble(t, outage.String(), func(t *testing.T) {
			link := newTap(claimByClaim{memory.New()})
			c := connect(t, link, dsync.WithTTL(ttl))
			l := hold(t, dsync.NewMutex(c, "k").Acquire)
			link.set(func(_ context.Context, method string) error {
				if method == "Remove" {
					return errors.New("connection reset")
				}
				return nil
			})
			is(t, l.Release(), dsync.ErrUnavailable)
			time.Sleep(outage)
			link.set(nil)
			time.Sleep(ttl / 2)
			noClaims(t, c)
		})
	}
}

// abandon leaves n claims, each on its own key, to be removed at 300 ms each.
func abandon(t *testing.T, n int) (c, other *dsync.Client) {
	b := memory.New()
	p := newTap(b)
	c, other = connect(t, p, dsync.WithTTL(5*time.Second)), connect(t, b)
	ctx, cancel := context.WithCancel(t.Context())
	var held []*dsync.Lease
	var waiters sync.WaitGroup
	for i := range n {
		held = append(held, hold(t, dsync.NewMutex(other, strconv.Itoa(i)).Acquire))
		waiters.Go(func() { _, _ = dsync.NewMutex(c, strconv.Itoa(i)).Acquire(ctx) })
	}
	synctest.Wait()
	p.set(distant(300 * time.Millisecond))
	time.Sleep(3 * time.Second)
	cancel()
	waiters.Wait()
	for _, l := range held {
		is(t, l.Release(), nil)
	}
	return c, other
}

func TestCrowdOfRemovalsOnAHealthyStore(t *testing.T) {
	const n = 3000
	bubble(t, "is no outage", func(t *testing.T) {
		c, _ := abandon(t, n)
		var unavailable atomic.Int64
		var tries sync.WaitGroup
		for i := 0; i < n; i += 30 {
			tries.Go(func() {
				if l, err := dsync.NewMutex(c, strconv.Itoa(i)).TryAcquire(t.Context()); err == nil {
					_ = l.Release()
				} else if errors.Is(err, dsync.ErrUnavailable) {
					unavailable.Add(1)
				}
			})
		}
		tries.Wait()
		if got := unavailable.Load(); got > 0 {
			t.Fatalf("%d of 100 tries got ErrUnavailable", got)
		}
	})
	bubble(t, "ends in half a TTL", func(t *testing.T) {
		_, other := abandon(t, n)
		time.Sleep(2500 * time.Millisecond)
		left := 0
		for i := range n {
			claims, err := other.Inspect(t.Context(), strconv.Itoa(i))
			is(t, err, nil)
			left += len(claims)
		}
		if left > 0 {
			t.Fatalf("%d claims are left", left)
		}
	})
}

// A deaf backend carries out each Enqueue, but loses the reply while it is on.
type deaf struct {
	backend.Backend
	on atomic.Bool
}

func (d *deaf) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := d.Backend.Open(ctx, cfg)
	return deafSession{s, d}, err
}

type deafSession struct {
	backend.Session
	deaf *deaf
}

func (s deafSession) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	seq, granted, err := s.Session.Enqueue(ctx, c)
	if s.deaf.on.Load() {
		return 0, false, hang(ctx, "Enqueue")
	}
	return seq, granted, err
}

// freedWithin fails unless another client gets the key in time.
func freedWithin(t *testing.T, other *dsync.Client, limit time.Duration) {
	t.Helper()
	began := time.Now()
	is(t, hold(t, dsync.NewMutex(other, "k").Acquire).Release(), nil)
	if took := time.Since(began); took > limit {
		t.Fatalf("the claim stayed %v, want at most %v", took, limit)
	}
}

func TestClaimGoesInHalfATTLAfterManyLostReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := memory.New()
		d := &deaf{Backend: b}
		p := newTap(d)
		c, other := connect(t, p, dsync.WithTTL(5*time.Second)), connect(t, b)
		p.set(distant(time.Millisecond))
		d.on.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), 65*time.Second)
		defer cancel()
		is(t, errOf(dsync.NewMutex(c, "k").Acquire(ctx)), dsync.ErrUnavailable)
		d.on.Store(false)
		freedWithin(t, other, 2500*time.Millisecond)
	})
}

func TestClaimGoesInHalfATTLAfterOneSlowReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := memory.New()
		p := newTap(b)
		c, other := connect(t, p, dsync.WithTTL(2*time.Second)), connect(t, b)
		l := hold(t, dsync.NewMutex(c, "k").Acquire)
		p.set(slowly("Queue", time.Second))
		is(t, c.Ping(t.Context()), nil)
		var dropped atomic.Bool
		p.set(func(ctx context.Context, method string) error {
			if method == "Remove" && !dropped.Swap(true) {
				return hang(ctx, method)
			}
			return nil
		})
		go l.Release() //nolint:errcheck // the other client shows the result
		freedWithin(t, other, time.Second)
	})
}
