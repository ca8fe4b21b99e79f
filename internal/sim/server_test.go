package sim

import (
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/internal/record/recordtest"
)

type storeKind string

const (
	sessionStore  storeKind = "sessions"
	deadlineStore storeKind = "a deadline for each claim"
	recordStore   storeKind = "records"
)

const (
	century = 100 * 365 * 24 * time.Hour

	// serviceTime is what each request costs the store in a crowded world.
	serviceTime = ms
)

// A server is the store, and what the checks know about its insides.
type server struct {
	w     *world
	store backend.Backend
	admin backend.Session // has no link in its way
	shelf *shelf          // nil unless the store has records

	// The world's mutex guards the rest.
	busyUntil time.Duration
	steps     []landedStep
	jobStates []jobState
	claims    map[int64]*storedClaim // by sequence number
}

// A storedClaim is a claim that has reached the store.
type storedClaim struct {
	backend.Ref
	session                   *session
	arrived, evicted, removed time.Duration
	leftByOwnWrite            bool          // its own client wrote the record that it is missing from
	values                    []storedValue // in order, starting with the one that it arrived with
}

type storedValue struct {
	text  string
	since time.Duration
}

// had reports whether the claim had that value at some moment in that time.
func (c *storedClaim) had(value string, from, to time.Duration) bool {
	for i, v := range c.values {
		if v.text == value && v.since <= to && (i == len(c.values)-1 || c.values[i+1].since >= from) {
			return true
		}
	}
	return false
}

func newServer(w *world) *server {
	s := &server{w: w, store: memory.New(), claims: make(map[int64]*storedClaim)}
	if w.store == recordStore {
		s.shelf = newShelf(s)
		s.store, s.admin = recordtest.Backend{Store: ledger{s.shelf.store, s.shelf, nil}}, s.shelf
		return s
	}
	s.admin, _ = s.store.Open(background, backend.Config{Namespace: namespace, TTL: century}) // it cannot fail
	if w.store == deadlineStore {
		s.store = deadlines{s.store}
	}
	return s
}

// seqOf returns the sequence number of the claim that gave a token.
func seqOf(t dsync.Token) int64 { return int64(t) >> 8 }

func (s *server) queue(key string) []backend.Entry {
	entries, _ := s.admin.Queue(background, key) // it cannot fail
	return entries
}

// has reports whether the claim that gave a token is in the store.
func (s *server) has(key string, t dsync.Token) bool {
	return len(filter(s.queue(key), func(e backend.Entry) bool { return e.Seq == seqOf(t) })) > 0
}

// queueTime returns how long a request sent now waits for the store to serve it.
func (s *server) queueTime(l *link) (wait time.Duration) {
	if !s.w.crowd || l.instant.Load() {
		return 0
	}
	s.w.locked(func() {
		now := s.w.now()
		s.busyUntil = max(s.busyUntil, now) + serviceTime
		if wait = s.busyUntil - now; wait > l.rtt/2 {
			l.delays = append(l.delays, span{now, s.busyUntil + l.rtt})
		}
	})
	return wait
}

func (s *server) enqueued(by *session, r backend.Ref, value string) {
	s.w.locked(func() {
		if s.claims[r.Seq] == nil {
			s.claims[r.Seq] = &storedClaim{r, by, s.w.now(), never, never, false, []storedValue{{value, s.w.now()}}}
		}
	})
}

// latestSeq returns the number that a claim has now. A late Enqueue can have given it a new one.
func (s *server) latestSeq(by *session, r backend.Ref) int64 {
	s.w.locked(func() {
		for seq, claim := range s.claims {
			if claim.session == by && claim.ID == r.ID {
				r.Seq = max(r.Seq, seq)
			}
		}
	})
	return r.Seq
}

func (s *server) removed(seq int64) {
	s.w.locked(func() {
		if claim := s.claims[seq]; claim != nil {
			claim.removed = min(claim.removed, s.w.now())
		}
	})
}

func (s *server) leftByWriteOf(c *client, seq int64) {
	s.w.locked(func() {
		if claim := s.claims[seq]; claim != nil {
			claim.leftByOwnWrite = claim.session.client == c
		}
	})
}

func (s *server) edited(seq int64, value string) {
	s.w.locked(func() { s.claims[seq].values = append(s.claims[seq].values, storedValue{value, s.w.now()}) })
}

func (s *server) evicted(seq int64) {
	var victim *storedClaim
	s.w.locked(func() {
		if victim = s.claims[seq]; victim != nil {
			victim.evicted = s.w.now()
		}
	})
	if victim != nil {
		victim.session.notify(victim.Ref)
	}
}

// evictions counts a client's claims on key that were evicted in that time.
func (s *server) evictions(c *client, key string, from, to time.Duration) (n int) {
	for _, claim := range s.claims {
		if claim.evicted >= from && claim.evicted <= to && claim.session.client == c && claim.Key == key {
			n++
		}
	}
	return n
}
