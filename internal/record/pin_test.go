package record_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/tasks"
)

const pinName = "their-lease"

func runPinned(t *testing.T, test func(*rig)) {
	run(t, func(r *rig) {
		r.pins = map[string]string{"e": pinName}
		test(r)
	})
}

// An elector follows the rules of client-go's leaderelection.
type elector struct {
	*rig
	name   string
	seen   record.Term
	seenAt time.Time
}

// try takes or renews the record. It may take one whose Term it has seen unchanged for its Duration.
func (e *elector) try() bool {
	r, _ := e.store.Get(ctx, pinName)
	t := r.Term
	if t.Renewed = t.Renewed.Truncate(time.Second); t != e.seen {
		e.seen, e.seenAt = t, time.Now()
	}
	if t.Holder != "" && t.Holder != e.name && time.Since(e.seenAt) < t.Duration {
		return false
	}
	r.Term = record.Term{Holder: e.name, Duration: ttl, Renewed: time.Now()}
	_, err := e.store.PutTerm(ctx, r)
	return err == nil
}

func (e *elector) resign() {
	if r, _ := e.store.Get(ctx, pinName); r.Term.Holder == e.name {
		r.Term = record.Term{Duration: time.Second}
		_, _ = e.store.PutTerm(ctx, r)
	}
}

func TestPinnedKeyHasOneLeader(t *testing.T) {
	for _, lossy := range []bool{false, true} {
		runPinned(t, func(r *rig) {
			r.trip = 20 * ms
			running, cancel := context.WithTimeout(ctx, 300*ttl)
			defer cancel()
			var leaders, ours, theirs atomic.Int64
			lead := func(terms *atomic.Int64, work func()) {
				if terms.Add(1); leaders.Add(1) > 1 {
					r.Error("there are two leaders")
				}
				work()
				leaders.Add(-1)
			}
			var replicas sync.WaitGroup
			for _, name := range []string{"a", "b"} {
				e, c := &elector{rig: r, name: name}, r.client()
				replicas.Go(func() {
					for tasks.Sleep(running, rand.N(time.Second)) {
						if !e.try() {
							continue
						}
						lead(&theirs, func() {
							for n := rand.N(12); n > 0 && e.try(); n-- {
								time.Sleep(time.Second)
							}
						})
						if rand.N(2) == 0 { // or else it crashes
							e.resign()
						}
						time.Sleep(rand.N(4 * ttl))
					}
				})
				c.decide(func(string) fate {
					if lossy && rand.N(4) == 0 {
						return []fate{unanswered, unanswered, refused, hangs}[rand.N(4)]
					}
					return served
				})
				replicas.Go(func() {
					for tasks.Sleep(running, rand.N(4*ttl)) {
						if l, err := dsync.NewElection(c.Client, "e").Campaign(running, name); err == nil {
							lead(&ours, func() { tasks.Sleep(l.Context(), rand.N(2*ttl)) })
							_ = l.Release()
						}
					}
				})
			}
			replicas.Wait()
			if r.Logf("dsync led %d times, and the other program %d", ours.Load(), theirs.Load()); min(ours.Load(), theirs.Load()) < 20 {
				r.Fail()
			}
		})
	}
}

func TestPinnedKeyIsHandedOverAtOnce(t *testing.T) {
	runPinned(t, func(r *rig) {
		e, c := &elector{rig: r, name: "theirs"}, r.client()
		e.try()
		if leader, err := dsync.NewElection(c.Client, "e").Leader(ctx); err != nil || leader.Value != e.name {
			r.Errorf("the leader is %+v, %v", leader, err)
		}
		began := time.Now()
		time.AfterFunc(time.Second, e.resign)
		c.once("term ", unanswered)
		l := c.hold("e")
		if took := time.Since(began); took < time.Second || took > 1100*ms || e.try() {
			r.Errorf("the hand-over took %v, or the record is still free", took)
		}
		if r.check(l.Release()); !e.try() {
			r.Error("the record was not vacated")
		}
	})
}

func TestEvictedLeaderLetsGoOfItsPin(t *testing.T) {
	runPinned(t, func(r *rig) {
		e, c := &elector{rig: r, name: "theirs"}, r.client()
		l := c.hold("e")
		r.check(r.client().Evict(ctx, "e", l.Token()))
		r.lostWithin(l, ttl/2)
		for began := time.Now(); !e.try(); time.Sleep(100 * ms) {
			if time.Since(began) > ttl*5/4 {
				r.Fatal("the record is still held")
			}
		}
	})
}

func TestLeaderThatLostItsPinCanLeadAgain(t *testing.T) {
	runPinned(t, func(r *rig) {
		e, c := &elector{rig: r, name: "theirs"}, r.client()
		l := c.hold("e")
		pin, _ := r.store.Get(ctx, pinName)
		r.check(r.store.Delete(ctx, pin))
		e.try()
		r.lostWithin(l, ttl/2)
		e.resign()
		began := time.Now()
		if c.hold("e"); time.Since(began) > ttl/2 {
			r.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestBlipDuringATakeLosesNoOtherLease(t *testing.T) {
	for start := time.Duration(0); start < time.Second; start += 100 * ms {
		runPinned(t, func(r *rig) {
			const ttl = 5 * time.Second
			c, e := r.clientWith(ttl), &elector{rig: r, name: "theirs"}
			other := c.hold("other")
			e.try()
			go func() { _, _ = c.campaign("e", "ours") }()
			time.Sleep(ttl/4 - 100*ms + start)
			healed := time.Now().Add(ttl/3 - ms)
			c.decide(func(request string) fate {
				if time.Now().Before(healed) && !strings.HasPrefix(request, "watch") {
					return hangs
				}
				return served
			})
			time.AfterFunc(ttl/3-2*ms, e.resign)
			time.Sleep(2 * ttl)
			r.check(other.Err())
		})
	}
}
