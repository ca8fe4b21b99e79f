package record

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A vigil looks out for dead claims in a queue, on behalf of one call that blocks.
type vigil struct {
	*session
	key     *key
	next    time.Time // when to look
	alarmed time.Time // until then it looks at every session, since clients often die together
}

// newVigil waits a little before it looks, since most waits are over by then.
func (s *session) newVigil(k *key) *vigil {
	return &vigil{session: s, key: k, next: time.Now().Add(min(s.cfg.TTL/16, time.Second/4))}
}

// A view is a queue as it is known now, with the ways to hear that this is out of date.
type view struct {
	queue
	changed, news <-chan struct{}
}

func (v *vigil) view() (view, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return view{v.key.queue, v.key.changed.Wait(), v.news.Wait()}, v.blind
}

// await returns when the queue may have changed. Meanwhile it removes the claims of expired
// sessions. It takes care of the near ones, and of all that are ahead once one has died.
func (v *vigil) await(ctx context.Context, now view, near, ahead []claim) error {
	if err := v.look(ctx, now.queue, near, ahead); err != nil {
		return err
	}
	// A timer's channel would do, but two that are already due crash the race detector on the fake clock.
	due, cancel := context.WithDeadline(ctx, v.next)
	defer cancel()
	select {
	case <-now.changed:
	case <-now.news:
	case <-due.Done():
	case <-v.life.Done():
	}
	return cmp.Or(ctx.Err(), v.life.Err())
}

func (v *vigil) look(ctx context.Context, q queue, near, ahead []claim) (err error) {
	ctx, cancel := v.bound(ctx)
	defer cancel()
	if err := v.checkAlive(ctx); err != nil {
		return err
	}
	if died, err := v.purge(ctx, v.key, q); died {
		v.next, v.alarmed = time.Now(), time.Now().Add(v.cfg.TTL/2)
		return err
	}
	if time.Now().Before(v.next) {
		return nil
	}
	if time.Now().Before(v.alarmed) {
		near = ahead
	}
	ids := sessionsOf(near)
	if v.next, err = v.bury(ctx, ids); err == nil {
		v.watchPeers(ids)
	}
	return err
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	k, done := s.use(c.Key)
	defer done()
	for v := s.newVigil(k); ; {
		now, err := v.view()
		if err == nil && now.find(s.id, c.ID) < 0 {
			bounded, cancel := s.bound(ctx)
			now.queue, err = s.read(bounded, k)
			cancel()
		}
		i, holders := now.find(s.id, c.ID), now.granted()
		switch {
		case err != nil:
			return 0, err
		case i < 0:
			return 0, backend.ErrGone
		case i < holders:
			return now.claims[i].Seq, nil
		}
		// A waiter far from the head leaves the holders to the waiters in between.
		ahead := now.claims[:i]
		near := ahead
		if j := s.nearest(ahead); j >= holders {
			near = ahead[j:]
		}
		if err := v.await(ctx, now, near, ahead); err != nil {
			return 0, err
		}
	}
}

// nearest returns the start of the shortest tail of claims that has a few other sessions, or else 0.
func (s *session) nearest(claims []claim) int {
	var ids []string
	for i, c := range slices.Backward(claims) {
		if c.Session != s.id && !slices.Contains(ids, c.Session) {
			if ids = append(ids, c.Session); len(ids) == fewPeers {
				return i
			}
		}
	}
	return 0
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	k, done := s.use(key)
	defer done()
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	watching := 0
	setWatching := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		k.watches, watching = k.watches-watching+n, n
	}
	reported := int64(-1)
	f := named(k.name, func(c Change) {
		s.learn(c)
		setWatching(1)
		if c.Left {
			c.Version = 0
		}
		if c.Version != reported { // a poll mostly finds nothing new
			reported = c.Version
			changed()
		}
	})
	f.broke = func(error) { setWatching(0) }
	following.Go(func() { s.follow(ctx, f, 0) })

	var last int64
	for v := s.newVigil(k); ; {
		now, err := v.view()
		if err != nil {
			return err
		}
		if now.record.Version != last { // the session's own watch may bring it first
			last = now.record.Version
			changed()
		}
		head := slices.Clone(now.claims)
		slices.Reverse(head) // so that the holders count as nearest
		if err := v.await(ctx, now, head, head); err != nil {
			return err
		}
	}
}

// Follows relies on the renewals to show that the store can be reached and that watches work.
func (s *session) Follows(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keys[s.layout.key(key)]
	return k != nil && k.watches > 0 && time.Since(s.followed) < s.cfg.TTL/4+time.Second/4
}
