package record

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// A peer is what a session knows of another one.
type peer struct {
	record Record
	due    time.Time // when it expires if record is still its latest; zero if it is to be read
	gone   bool      // it has no record, and never will again

	wanted    time.Time          // when someone last cared
	stopWatch context.CancelFunc // nil unless its record is being watched
}

// fewPeers is how many sessions are read one by one, and not in a list. It is also how many
// a waiter watches. If it watched all, a fleet's renewals would cost the square of its size.
const fewPeers = 8

// peer needs the mutex, as do isGone, sight and forgetPeers.
func (s *session) peer(id string) *peer {
	p := s.peers[id]
	if p == nil {
		p = new(peer)
		s.peers[id] = p
	}
	p.wanted = time.Now()
	return p
}

func (s *session) isGone(id string) bool { return s.peers[id] != nil && s.peers[id].gone }

// sight notes a session's record, or that it has none. A session has a record before it makes
// a claim, so one that is missing after a claim of its was seen is gone for good.
func (s *session) sight(p *peer, r Record) error {
	d, err := decode[sessionData](r)
	switch {
	case err != nil:
	case r.Version == 0:
		p.gone = true
		s.news.Fire()
	case r.Version > p.record.Version:
		p.record, p.due = r, s.clock.writtenBy(r).Add(d.TTL)
	}
	return err
}

func (s *session) forgetPeers() {
	for id, p := range s.peers {
		unwanted := time.Since(p.wanted)
		if p.stopWatch != nil && (p.gone || unwanted > s.cfg.TTL/2) {
			p.stopWatch()
			p.stopWatch = nil
		}
		if unwanted > 2*s.cfg.TTL && time.Now().After(p.due) {
			delete(s.peers, id)
		}
	}
}

// watchPeers watches the records of the first few sessions, so that their expiry is timed
// exactly and needs no reads. A watch ends soon after the last call that named its session.
func (s *session) watchPeers(ids []string) {
	for _, id := range ids[:min(len(ids), fewPeers)] {
		s.mu.Lock()
		p := s.peer(id)
		if id == s.id || p.gone || p.stopWatch != nil {
			s.mu.Unlock()
			continue
		}
		ctx, cancel := context.WithCancel(s.life)
		p.stopWatch = cancel
		after := p.record.Version
		s.mu.Unlock()
		s.life.Tasks.Go(func() {
			s.follow(ctx, named(sessionName(id), func(c Change) {
				if c.Left {
					c.Record = Record{}
				}
				s.mu.Lock()
				defer s.mu.Unlock()
				_ = s.sight(p, c.Record) // bury reports it
			}), after)
		})
	}
}

// overdue returns those of the sessions that are not known to have been alive at the moment asOf.
// next is when the first of the others runs out, or a renewal period away.
func (s *session) overdue(ids []string, asOf time.Time) (overdue []string, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next = asOf.Add(s.cfg.TTL / 4)
	for _, id := range ids {
		if id == s.id {
			continue
		}
		switch p := s.peer(id); {
		case p.gone:
		case !p.due.After(asOf):
			overdue = append(overdue, id)
		case p.due.Before(next):
			next = p.due
		}
	}
	return overdue, next
}

// bury deletes the records of those sessions that have expired, and returns when to call it
// again. It makes no request about a session that has renewed within its TTL, as far as is known.
func (s *session) bury(ctx context.Context, ids []string) (next time.Time, _ error) {
	asOf := time.Now()
	overdue, next := s.overdue(ids, asOf)
	if len(overdue) == 0 {
		return next, nil
	}
	// Many waiters may be behind one session. Only the first has to ask about it.
	if err := s.burying.Take(ctx); err != nil {
		return next, err
	}
	defer s.burying.Give()
	for read := true; ; read = !read {
		if overdue, next = s.overdue(ids, asOf); len(overdue) == 0 {
			return next, nil
		}
		var err error
		ctx, cancel := s.bound(ctx) // since others may be waiting for the turn
		if read {
			err = s.readPeers(ctx, overdue)
		} else if err = s.checkAlive(ctx); err == nil {
			err = inParallel(overdue, func(id string) error { return s.expire(ctx, id, asOf) })
		}
		if cancel(); err != nil {
			return next, err
		}
	}
}

func (s *session) readPeers(ctx context.Context, ids []string) error {
	if len(ids) > fewPeers {
		records, _, err := s.store.List(ctx, Selector{Tag: s.layout.sessions})
		if err != nil {
			return err
		}
		listed := s.sightAll(records)
		// The rest are read too, since one could have lost its tag.
		ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(listed, id) })
	}
	return inParallel(ids, func(id string) error {
		r, err := s.store.Get(ctx, sessionName(id))
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.sight(s.peer(id), r)
	})
}

// sightAll notes the records that are sessions' and can be decoded, and returns their IDs.
func (s *session) sightAll(records []Record) (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		if id, ok := strings.CutPrefix(r.Name, sessionPrefix); ok && s.sight(s.peer(id), r) == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// expire deletes a session's record, if that was overdue at the moment asOf and has not changed.
func (s *session) expire(ctx context.Context, id string, asOf time.Time) error {
	s.mu.Lock()
	p := s.peer(id)
	r, due := p.record, p.due
	s.mu.Unlock()
	if due.IsZero() || due.After(asOf) {
		return nil
	}
	switch err := s.store.Delete(ctx, r); {
	case errors.Is(err, ErrStale):
		return nil
	case err != nil:
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sight(p, Record{})
}
