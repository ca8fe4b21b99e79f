package record

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A follower keeps up with some of the store's records.
type follower struct {
	Selector
	listed  func(records []Record, version int64)
	changed func(Change)
	broke   func(error) // may be nil
}

// follow lists the records and then watches them, again and again until ctx ends.
// If after is not 0, the records are known up to that version.
func (s *session) follow(ctx context.Context, f follower, after int64) {
	const shortest = 20 * time.Millisecond
	for pause := shortest; ctx.Err() == nil; after = 0 {
		began := time.Now()
		err := s.followOnce(ctx, f, after)
		longest := min(s.cfg.TTL/8, time.Second)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			longest, err = longest/4, nil
			s.mu.Lock()
			s.polled = true
			s.mu.Unlock()
		case time.Since(began) > longest:
			pause = shortest
		}
		if f.broke != nil {
			f.broke(err)
		}
		pause = min(2*pause, longest)
		tasks.Sleep(ctx, pause/2+rand.N(pause/2+1))
	}
}

func (s *session) followOnce(ctx context.Context, f follower, after int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	defer context.AfterFunc(s.era, cancel)()
	s.mu.Unlock()
	if after == 0 {
		ctx, cancel := s.bound(ctx)
		records, version, err := s.store.List(ctx, f.Selector)
		cancel()
		if err != nil {
			return err
		}
		f.listed(records, version)
		after = version
	}
	return s.store.Watch(ctx, f.Selector, after, f.changed)
}

// named returns a follower of one record.
func named(name string, changed func(Change)) follower {
	return follower{Selector: Selector{Name: name}, changed: changed, listed: func(records []Record, version int64) {
		if len(records) == 0 {
			changed(Change{Record{Name: name, Version: version}, true})
		} else {
			changed(Change{Record: records[0]})
		}
	}}
}

// followOwn follows the session's record, and those of the keys where it has claims.
func (s *session) followOwn(after int64) {
	s.follow(s.life, follower{
		Selector: Selector{Tag: sessionTag(s.id)},
		listed: func(records []Record, version int64) {
			s.listedOwn(records, version)
			s.reach(version)
		},
		changed: func(c Change) {
			if c.Name != sessionName(s.id) {
				s.learn(c)
			} else if c.Left {
				s.end()
			}
			s.reach(c.Version)
			s.setBlind(nil)
		},
		broke: s.setBlind,
	}, after)
}

func (s *session) listedOwn(records []Record, version int64) {
	listed := make(map[string]bool)
	for _, r := range records {
		if listed[r.Name] = true; r.Name != sessionName(s.id) {
			s.learn(Change{Record: r})
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, k := range s.keys {
		// The record may have lost only its tag, at any later version, and that one must not seem old.
		if !listed[name] && k.queue.has(s.id) && k.asOf < version {
			s.update(name, queue{record: Record{Name: name}}, k.asOf+1)
		}
	}
}

func (s *session) reach(version int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.upTo = max(s.upTo, version)
	s.caughtUp.Fire()
}

func (s *session) setBlind(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blind = nil; backend.IsPermanent(err) {
		s.blind = err
		s.news.Fire()
	}
}

// catchUp returns once the session knows its claims as of a renewal's version. It gives
// the watch a few times as long as the renewal took, and then lists them.
func (s *session) catchUp(ctx context.Context, previous, version int64, took time.Duration) error {
	patience, cancel := context.WithTimeout(ctx, min(2*took+100*time.Millisecond, s.cfg.TTL/16))
	defer cancel()
	for patience.Err() == nil {
		s.mu.Lock()
		upTo, risen := s.upTo, s.caughtUp.Wait()
		s.mu.Unlock()
		if upTo >= version {
			break
		}
		select {
		case <-risen:
		case <-patience.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.judgeWatch(previous, version) {
		return nil
	}
	_, err := s.listOwn(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behind = true
	return err
}

// judgeWatch reports whether the session's watch has brought a renewal's version. A watch
// that has not even brought the previous renewal has stalled, and so may the others.
func (s *session) judgeWatch(previous, version int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.behind = s.upTo < previous; s.behind {
		s.endEra()
		s.era, s.endEra = context.WithCancel(s.life)
	}
	if s.followed = (time.Time{}); s.upTo >= version {
		s.followed = time.Now()
	}
	return s.upTo >= version
}

// listOwn lists the session's claims, and returns its own record if it has one.
func (s *session) listOwn(ctx context.Context) (own Record, _ error) {
	records, version, err := s.store.List(ctx, Selector{Tag: sessionTag(s.id)})
	if err != nil {
		return own, err
	}
	s.listedOwn(records, version)
	if i := slices.IndexFunc(records, func(r Record) bool { return r.Name == sessionName(s.id) }); i >= 0 {
		own = records[i]
	}
	return own, nil
}
