package record_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/record"
)

func TestNewcomerGetsPastAHolderThatDiedLongAgo(t *testing.T) {
	run(t, func(r *rig) {
		r.offset.Store(int64(-1000 * time.Hour))
		dead := r.client()
		old := dead.hold("k")
		dead.crash()
		time.Sleep(ttl + record.StoreSkew + 2*time.Second)
		l, err := r.client().mutex("k").TryAcquire(ctx)
		if r.check(err); l.Token() <= old.Token() {
			r.Errorf("token %d follows %d", l.Token(), old.Token())
		}
	})
}

func TestNewcomerNeverGetsPastALiveHolder(t *testing.T) {
	// The holder writes through the slowest server, at the end of its second, and the newcomer through the fastest.
	for age := 100 * ms; age < ttl; age += 100 * ms {
		run(t, func(r *rig) {
			time.Sleep(999 * ms)
			holder, _ := r.session(ttl)
			r.enqueue(holder, claim("k", 1))
			time.Sleep(age)
			r.offset.Store(int64(record.StoreSkew))
			if _, err := r.client().mutex("k").TryAcquire(ctx); !errors.Is(err, dsync.ErrBusy) {
				r.Errorf("a try %v after the holder's renewal returned %v", age, err)
			}
		})
	}
}

func TestOldClientIgnoresAJumpOfTheStoresClock(t *testing.T) {
	run(t, func(r *rig) {
		rival := r.client()
		time.Sleep(3 * ttl)
		holder, _ := r.session(ttl)
		r.enqueue(holder, claim("k", 1))
		began := time.Now()
		r.offset.Store(int64(time.Hour))
		time.Sleep(ttl / 2) // the rival has renewed by the new clock
		rival.hold("k")
		if took := time.Since(began); took < ttl || took > ttl*5/4 {
			r.Errorf("the holder expired after %v", took)
		}
	})
}

func TestKeyDeletedByHand(t *testing.T) {
	for _, mode := range []string{"watched", "polled", "stalled", "clock versions"} {
		t.Run(mode, func(t *testing.T) {
			run(t, func(r *rig) {
				if r.store.NoWatch = mode == "polled"; mode == "clock versions" {
					r.store.Version, r.store.Step = 1<<60, 33_000
				}
				c := r.client()
				first := c.hold("k")
				if time.Sleep(ttl / 3); mode == "stalled" {
					c.stalled.Store(1 << 30)
				}
				r.check(r.store.Delete(ctx, r.records("key")[0]))
				if second := r.client().hold("k"); second.Token() <= first.Token() {
					r.Errorf("token %d follows %d", second.Token(), first.Token())
				}
				r.lostWithin(first, ttl/2)
			})
		})
	}
}

func TestSweepClearsWhatNobodyLooksAt(t *testing.T) {
	run(t, func(r *rig) {
		dead, l := r.session(ttl)
		r.enqueue(dead, claim("k", 1))
		r.check(dead.Swap(ctx, "brief", "", "x", time.Second))
		r.check(dead.Swap(ctx, "lasting", "", "x", 0))
		l.crash()
		r.client()
		time.Sleep(3 * ttl)
		cells := r.records("cell")
		if len(r.records("session")) != 1 || len(r.records("key")) != 0 || len(cells) != 1 || !strings.Contains(cells[0].Name, "lasting") {
			r.Errorf("the store has %+v", r.store.All())
		}
	})
}

func TestFleetMakesFewSweeps(t *testing.T) {
	run(t, func(r *rig) {
		var sweeps atomic.Int64
		for range 50 {
			r.client().decide(func(request string) fate {
				if strings.HasPrefix(request, "list swept-") {
					sweeps.Add(1)
				}
				return served
			})
		}
		time.Sleep(ttl)
		sweeps.Store(0)
		time.Sleep(20 * ttl)
		if r.Logf("%d sweeps in 20 TTLs", sweeps.Load()); sweeps.Load() < 19 || sweeps.Load() > 50 {
			r.Fail()
		}
	})
}

func TestHungSweepHoldsNobodyUp(t *testing.T) {
	run(t, func(r *rig) {
		dead, deadLink := r.session(ttl)
		r.enqueue(dead, claim("k", 1))
		deadLink.crash()
		c := r.client()
		<-c.once("get dsync.session.", hangs) // only the sweep has a reason to ask
		began := time.Now()
		if c.hold("k"); time.Since(began) > ttl/2 {
			r.Errorf("a dead holder's key took %v", time.Since(began))
		}
	})
}

func TestCrashedClientsClearTogether(t *testing.T) {
	for _, early := range []bool{true, false} {
		t.Run(fmt.Sprint("waiting before the crash ", early), func(t *testing.T) {
			run(t, func(r *rig) {
				for range 100 {
					s, l := r.session(ttl)
					r.enqueue(s, claim("k", 1))
					l.crash()
					s.Close()
				}
				crashed := time.Now()
				if r.trip = 40 * ms; !early {
					time.Sleep(ttl + record.StoreSkew + time.Second)
					crashed = time.Now().Add(-ttl)
				}
				r.client().hold("k")
				if r.Logf("cleared %v after the TTL", time.Since(crashed)-ttl); time.Since(crashed) > ttl+time.Second {
					r.Fail()
				}
			})
		})
	}
}

func TestRenewalIsOneRoundTripWhenItsWatchIsInDoubt(t *testing.T) {
	for mode, trips := range map[fate]time.Duration{served: 1, refused: 1, unanswered: 2} {
		run(t, func(r *rig) {
			r.trip, r.store.NoWatch = 300*ms, mode == served
			s, l := r.session(ttl)
			r.enqueue(s, claim("k", 1))
			l.stalled.Store(1 << 30)
			l.once("put ", mode)
			_, _ = s.Renew(ctx, nil)
			began := time.Now()
			renewal, err := s.Renew(ctx, nil)
			if took := time.Since(began); err != nil || len(renewal.Live) != 1 || took > trips*r.trip {
				r.Errorf("after fate %d, Renew took %v and returned %+v, %v", mode, took, renewal, err)
			}
		})
	}
}

// The last renewal that can save a lease has time for two round trips. Here the attempt before
// it was dropped with a write on its way, which lands between the last one's list and its write.
func TestRenewalIsTwoRoundTripsWhenAnEarlierWriteOvertakesIt(t *testing.T) {
	run(t, func(r *rig) {
		r.trip = 300 * ms
		s, l := r.session(ttl)
		r.enqueue(s, claim("k", 1))
		l.once("put ", unanswered)
		_, _ = s.Renew(ctx, nil)

		var puts atomic.Int64
		l.decide(func(request string) fate {
			if !strings.HasPrefix(request, "put ") {
				return served
			}
			switch puts.Add(1) {
			case 2:
				return late
			case 3:
				time.Sleep(20 * ms)
			}
			return served
		})
		if _, err := s.Renew(ctx, nil); !errors.Is(err, errLink) {
			r.Fatalf("the attempt that was to fail returned %v", err)
		}
		began := time.Now()
		renewal, err := s.Renew(ctx, nil)
		if took := time.Since(began); err != nil || len(renewal.Live) != 1 || took > 2*r.trip+20*ms {
			r.Errorf("Renew took %v and returned %+v, %v", took, renewal, err)
		}

		r.trip = 0
		r.client().hold("k")
		if kept := time.Since(began); kept < renewal.TTL {
			r.Errorf("the claim was kept for %v of the %v that Renew promised", kept, renewal.TTL)
		}
	})
}
