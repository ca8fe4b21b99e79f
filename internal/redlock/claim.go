package redlock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/tasks"
)

const (
	// splitRetries is how many times a try is repeated after a vote that nobody won.
	splitRetries = 6

	// backstop is the longest pause of a waiter. Nothing announces an expiry.
	backstop = 200 * time.Millisecond
)

// A claim is the session's record of a claim that waits or is granted. The
// session numbers all attempts, so that a late request cannot affect a later
// attempt.
type claim struct {
	key, field, body string
	order            lanes

	// The session's mutex guards these.
	attempt int64
	seq     int64 // 0 until it is granted
}

var errSplit = errors.New("the vote was split")

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	cl, err := s.record(c)
	if err != nil {
		return 0, false, err
	}
	seq, err := s.try(ctx, cl)
	for split := 0; c.Try && errors.Is(err, errSplit) && split < splitRetries && tasks.Sleep(ctx, rand.N(time.Millisecond<<split)); split++ {
		seq, err = s.try(ctx, cl)
	}
	switch {
	case !errors.Is(err, errSplit) && !errors.Is(err, backend.ErrBusy):
		return seq, err == nil, err
	case c.Try:
		s.forget(c.ID)
		return 0, false, backend.ErrBusy
	}
	return 0, false, nil
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	s.mu.Lock()
	cl := s.claims[c.ID]
	s.mu.Unlock()
	if cl == nil {
		return 0, backend.ErrGone
	}
	freed := make(chan struct{}, 1)
	defer s.listen(c.Key, func() { tasks.Nudge(freed) })()
	wake := backendkit.Backstop[struct{}]{Events: freed}
	for pause, jitter := 5*time.Millisecond, time.Millisecond; ; pause = min(2*pause, backstop) {
		seq, err := s.try(ctx, cl)
		switch {
		case errors.Is(err, errSplit):
			jitter = min(2*jitter, backstop)
		case errors.Is(err, backend.ErrBusy):
			jitter = max(jitter/2, time.Millisecond)
			_, _, _ = wake.Wait(ctx, pause) // if ctx has ended, try says so
		default:
			return seq, err
		}
		tasks.Sleep(ctx, rand.N(jitter)) // all waiters wake together, and would split the vote
	}
}

// try makes one attempt at a grant, and backs out if it fails.
func (s *session) try(ctx context.Context, cl *claim) (int64, error) {
	s.mu.Lock()
	seq := cl.seq
	if seq == 0 {
		s.attempts++
		cl.attempt = s.attempts
	}
	attempt := itoa(cl.attempt)
	s.mu.Unlock()
	if seq != 0 {
		return seq, nil
	}

	answers, yes, err := s.tally(ctx, cl.order, s.script(voteScript, cl.key, cl.field, attempt, s.ttl, cl.body, s.delay, "0"))
	switch {
	case err != nil:
	case yes >= s.majority():
		seq, err = s.commit(ctx, cl, attempt, slices.Max(answers))
	case slices.Contains(answers, 0):
		err = backend.ErrBusy
	default:
		err = errSplit
	}
	if err != nil && (yes > 0 || len(answers) < len(s.servers)) {
		_, _, _ = s.tally(ctx, cl.order, s.withdraw(vote{cl.key, cl.field, attempt}, "0")) // Renew retries what this misses
	}
	return seq, err
}

// commit writes a sequence number of at least seq back to a majority.
func (s *session) commit(ctx context.Context, cl *claim, attempt string, seq int64) (int64, error) {
	for rivals := 0; ; {
		renewals := s.renewals.Load()
		answers, yes, err := s.tally(ctx, cl.order, s.script(commitScript, cl.key, cl.field, attempt, s.ttl, itoa(seq)))
		switch least := -slices.Min(append(answers, 0)); {
		case err != nil:
			return 0, err
		case yes < s.majority() && least == 0:
			return 0, errSplit
		case yes < s.majority(): // another reader got in first
			rivals++
			seq = max(seq+1, least)
			tasks.Sleep(ctx, rand.N(time.Duration(min(rivals, 100))*200*time.Microsecond))
		case s.grant(cl, seq, renewals):
			return seq, nil
		}
	}
}

// grant records that cl is granted, unless a renewal has begun since the commit
// was sent. That renewal treated the claim as a waiter and did not extend its
// votes, but the engine will count the lease from it. So the commit must be
// repeated.
func (s *session) grant(cl *claim, seq, renewals int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.renewals.Load() == renewals {
		cl.seq = seq
	}
	return cl.seq != 0
}

// A vote names what a server holds for one attempt of a claim.
type vote struct{ key, field, attempt string }

// withdraw returns the ballot that takes v back. A server that started less than
// delay ms ago abstains if it lacks the vote.
//
// If the request fails, the server may still have the vote. Two such votes would
// block a key that nobody holds, so renewals retry until the vote has expired.
func (s *session) withdraw(v vote, delay string) ballot {
	return func(ctx context.Context, server *redisstore.Conn) (int64, error) {
		n, err := server.EvalInt(ctx, withdrawScript, s.names.Of(v.key), v.field, v.attempt, delay)
		if err != nil {
			s.doubts[slices.Index(s.servers, server)].Add(v)
		}
		return n, err
	}
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	s.mu.Lock()
	cl, latest := s.claims[r.ID], itoa(s.attempts)
	var order lanes
	waiting, delay := false, "0"
	if cl != nil {
		if waiting = cl.seq == 0; !waiting {
			delay = s.delay
		}
		order, cl.seq = cl.order, 0 // so that Renew no longer spreads it
	}
	s.mu.Unlock()
	answers, yes, err := s.tally(ctx, order, s.withdraw(vote{r.Key, s.field(r.ID), latest}, delay))
	if err != nil {
		return err
	}
	if s.forget(r.ID); !waiting && !s.possible(yes, len(answers)) {
		return backend.ErrGone
	}
	return nil
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	answers, yes, err := s.tally(ctx, nil, s.script(evictScript, key, itoa(seq), s.longest, s.delay))
	if err == nil && !s.possible(yes, len(answers)) {
		return backend.ErrGone
	}
	return err
}

// record returns the session's record of c, making it if need be.
func (s *session) record(c backend.Claim) (*claim, error) {
	mode, zero := "x", ""
	switch {
	case c.Candidate:
		mode = "c"
	case c.Member:
		mode, zero = "s", "0" // see lua/votes.lua
	case c.Limit == backend.Unlimited && c.Weight == 1:
		mode = "s"
	case c.Weight < c.Limit:
		return nil, fmt.Errorf("majorities cannot bound a count, so Redlock has no counted semaphores: %w", errors.ErrUnsupported)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claims[c.ID] == nil {
		s.claims[c.ID] = &claim{
			key: c.Key, field: s.field(c.ID), order: make(lanes, len(s.servers)),
			body: fmt.Sprintf("%s %s%d %s%s", mode, zero, len(s.cfg.Owner), s.cfg.Owner, c.Value),
		}
	}
	return s.claims[c.ID], nil
}

func (s *session) forget(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claims, id)
}
