package record_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
)

func TestFullQueue(t *testing.T) {
	for _, size := range []int{0, 4 << 10} {
		run(t, func(r *rig) {
			r.trip = ms // so that claims share their writes
			s, _ := r.session(ttl)
			enqueue := func(id uint64) error {
				c := claim("k", id)
				c.Value = strings.Repeat("v", size)
				_, _, err := s.Enqueue(ctx, c)
				return err
			}
			r.check(enqueue(1))
			var accepted atomic.Int64
			var adding sync.WaitGroup
			for i := range uint64(record.MaxClaims + 9) {
				adding.Go(func() {
					if err := enqueue(2 + i); err == nil {
						accepted.Add(1)
					} else if !backend.IsPermanent(err) || !strings.Contains(err.Error(), "queue is full") {
						r.Error(err)
					}
				})
			}
			adding.Wait()
			n := accepted.Load() + 1
			if r.Logf("%d claims of %d bytes fit", n, size); size == 0 && n != record.MaxClaims || size > 0 && (n < 40 || n > 45) {
				r.Fail()
			}
			if _, err := dsync.NewElection(r.client().Client, "k").Campaign(ctx, strings.Repeat("v", size)); !strings.Contains(fmt.Sprint(err), "queue is full") {
				r.Errorf("a campaign returned %v", err)
			}
			r.check(s.Remove(ctx, backend.Ref{Key: "k", ID: 1}))
			r.enqueue(s, claim("k", 5000))
		})
	}
}

// observe follows an election until the test ends, and returns a way to ask for the last leader seen.
func (c client) observe(key string) func() string {
	var last atomic.Value
	last.Store("")
	go func() {
		for leader, err := range dsync.NewElection(c.Client, key).Observe(c.rig.Context()) {
			if err == nil {
				last.Store(leader.Value)
			}
		}
	}()
	return func() string { return last.Load().(string) }
}

func (c client) campaign(key, value string) (*dsync.Lease, error) {
	return dsync.NewElection(c.Client, key).Campaign(c.rig.Context(), value)
}

func TestIdleRequestsDoNotGrowWithElections(t *testing.T) {
	for _, role := range []string{"leader", "candidate", "observer"} {
		idle := func(elections int) (requests int64) {
			run(t, func(r *rig) {
				leader, other := r.client(), r.client()
				for i := range elections {
					key := fmt.Sprint(i)
					_, err := leader.campaign(key, "leader")
					switch r.check(err); role {
					case "candidate":
						go func() { _, _ = other.campaign(key, "other") }()
					case "observer":
						other.observe(key)
					}
				}
				time.Sleep(2*ttl + ms)
				before := r.requests.Load()
				time.Sleep(10 * ttl)
				requests = r.requests.Load() - before
			})
			return requests
		}
		one, hundred := idle(1), idle(100)
		if t.Logf("%s: two clients make %d requests in 10 TTLs for 1 election, and %d for 100", role, one, hundred); hundred > one+5 {
			t.Fail()
		}
	}
}

func TestStalledWatchesAreRestarted(t *testing.T) {
	run(t, func(r *rig) {
		c, other := r.client(), r.client()
		leader := c.observe("e")
		time.Sleep(ttl)
		c.stalled.Store(c.watches.Load())
		time.Sleep(ttl)
		_, err := other.campaign("e", "other")
		r.check(err)
		held := other.hold("k")
		time.AfterFunc(10*ms, func() { _ = held.Release() })
		began := time.Now()
		if c.hold("k"); time.Since(began) > 20*ms || leader() != "other" {
			r.Errorf("the grant took %v, and the observer saw %q", time.Since(began), leader())
		}
	})
}

func TestPolledObserverReadsOnlyAfterAChange(t *testing.T) {
	run(t, func(r *rig) {
		r.store.NoWatch = true
		s, _ := r.session(ttl)
		var calls atomic.Int64
		watching, cancel := context.WithTimeout(ctx, ttl/2)
		defer cancel()
		if _ = s.Watch(watching, "k", func() { calls.Add(1) }); calls.Load() != 1 {
			r.Errorf("Watch reported %d changes of an idle key", calls.Load())
		}
	})
}

func TestObserverSeesACrashAfterItsOwnEviction(t *testing.T) {
	run(t, func(r *rig) {
		// The session learns from a list that its claim has gone, at a version above the record's.
		s, l := r.session(ttl)
		holder, _ := r.session(time.Second)
		r.enqueue(holder, claim("k", 1))
		seq := r.enqueue(s, claim("k", 1))
		go func() { _ = s.Watch(r.Context(), "k", func() {}) }()
		time.Sleep(ms)
		l.stalled.Store(l.watches.Load())
		r.check(holder.Evict(ctx, "k", seq))
		holder.Close()
		_, err := s.Renew(ctx, nil)
		r.check(err)
		_, err = s.Queue(ctx, "k")
		r.check(err)
		if time.Sleep(2 * time.Second); len(r.records("key")) > 0 {
			r.Error("the watcher has not cleared the dead holder")
		}
	})
}

func TestCrowdIsServed(t *testing.T) {
	run(t, func(r *rig) {
		const clients, turns = 100, 2
		r.trip = 40 * ms
		var inside atomic.Int64
		var working sync.WaitGroup
		began := time.Now()
		for range clients {
			m := r.client().mutex("k")
			working.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
				defer cancel()
				for range turns {
					if err := m.Do(ctx, func(context.Context, *dsync.Lease) error {
						defer inside.Add(-1)
						if inside.Add(1) > 1 {
							return errors.New("two holders")
						}
						time.Sleep(ms)
						return nil
					}); err != nil {
						r.Error(err)
					}
				}
			})
		}
		working.Wait()
		r.Logf("%.1f grants a second, and %.1f requests for each", clients*turns/time.Since(began).Seconds(), float64(r.requests.Load())/clients/turns)
	})
}

func TestPauseAfterALostRaceIsNoOutage(t *testing.T) {
	run(t, func(r *rig) {
		r.trip = 10 * ms
		holder, _ := r.session(time.Hour)
		r.enqueue(holder, claim("k", 1))
		c := r.client()
		for range 20 {
			r.check(c.Ping(ctx))
		}
		var races atomic.Int64
		c.decide(func(request string) fate {
			if strings.HasPrefix(request, "put dsync.key.") && races.Add(1)%7 != 0 {
				_, _ = r.store.Put(ctx, r.records("key")[0])
			}
			return served
		})
		for range 10 {
			races.Store(0)
			if _, err := dsync.NewMutex(c.Client, "k", dsync.WithMaxWait(ms)).Acquire(ctx); errors.Is(err, dsync.ErrUnavailable) {
				r.Fatal(err)
			}
			time.Sleep(ttl)
		}
	})
}
