package redlock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// A grant is a granted claim as a renewal found it.
type grant struct {
	backend.Ref
	claim *claim
	args  []string // the field, the attempt, the TTL, the sequence number and the restart delay
}

// A report is one server's answer to a renewal.
type report struct {
	server *redisstore.Conn
	runs   []redisstore.Run // one for each grant
}

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	// The engine counts the TTL from before the call, which covers the time that
	// the call takes. This margin covers servers whose clocks run fast.
	renewal := backend.Renewal{TTL: s.cfg.TTL - s.cfg.TTL/100 - 2*time.Millisecond}
	var grants []grant
	var strays []redisstore.Run
	s.mu.Lock()
	s.renewals.Add(1)
	for _, ref := range claims {
		switch cl := s.claims[ref.ID]; {
		case cl == nil:
			// Either the claim has left, and a vote for it may have arrived late,
			// or it is about to start. So withdraw only the attempts made so far.
			strays = append(strays, redisstore.Run{Key: s.names.Of(ref.Key), Args: []string{s.field(ref.ID), itoa(s.attempts)}})
		case cl.seq == 0:
			renewal.Live = append(renewal.Live, backend.Ref{Key: ref.Key, ID: ref.ID})
		default:
			ref.Seq = cl.seq
			grants = append(grants, grant{ref, cl, []string{cl.field, itoa(cl.attempt), s.ttl, itoa(cl.seq), s.delay}})
		}
	}
	s.mu.Unlock()

	undecided := func(reports []report, i int) bool {
		kept, missing := count(reports, i)
		return kept < s.majority() && len(s.servers)-len(missing) >= s.majority()
	}
	reports, err := poll(ctx, s, nil, patient, func(ctx context.Context, server *redisstore.Conn) (report, error) {
		return s.renewOn(ctx, server, grants, strays)
	}, func(reports []report) (settled bool) {
		settled = true
		for i, g := range grants {
			if undecided(reports, i) {
				_, missing := count(reports, i)
				s.spread(g, missing)
				settled = false
			}
		}
		return settled
	})
	if err != nil {
		return backend.Renewal{}, err
	}
	for i, g := range grants {
		if kept, _ := count(reports, i); kept >= s.majority() {
			renewal.Live = append(renewal.Live, g.Ref)
		} else if undecided(reports, i) {
			renewal.Unsure = append(renewal.Unsure, g.Ref)
		}
	}
	return renewal, nil
}

// count returns how many servers have renewed the ith grant, and which lack it.
func count(reports []report, i int) (kept int, missing []*redisstore.Conn) {
	for _, r := range reports {
		if r.runs[i].Reply.Int > 0 {
			kept++
		} else if r.runs[i].Err == nil {
			missing = append(missing, r.server)
		}
	}
	return kept, missing
}

func (s *session) renewOn(ctx context.Context, server *redisstore.Conn, grants []grant, strays []redisstore.Run) (report, error) {
	server.Check(s.cfg.TTL)
	doubts := &s.doubts[slices.Index(s.servers, server)]
	votes := doubts.Prune(s.cfg.TTL)
	// This fails at once if the server is down, and is the sign of life for
	// claims that only wait.
	if _, err := server.Eval(ctx, listScript, s.names.Of(pingKey)); err != nil {
		return report{}, err
	}
	var runs, withdrawals []redisstore.Run
	for _, g := range grants {
		runs = append(runs, redisstore.Run{Key: s.names.Of(g.Key), Args: g.args})
	}
	for _, v := range votes { // without the restart delay, since the reply does not matter
		withdrawals = append(withdrawals, redisstore.Run{Key: s.names.Of(v.key), Args: []string{v.field, v.attempt}})
	}
	withdrawals = append(withdrawals, strays...)
	err := errors.Join(server.EvalAll(ctx, renewScript, runs), server.EvalAll(ctx, withdrawScript, withdrawals))
	for i, v := range votes {
		if withdrawals[i].Err == nil {
			doubts.Resolve(v)
		}
	}
	return report{server, runs}, err
}

// spread asks for the votes that a claim lacks, when a server in its majority
// has gone silent. That server either still has the vote or abstains, so nobody
// else can have been granted meanwhile. The exception is an eviction, which
// leaves a mark that refuses the new vote.
func (s *session) spread(g grant, missing []*redisstore.Conn) {
	for _, server := range missing {
		send(s, g.claim.order, server, straggle, func(ctx context.Context, server *redisstore.Conn) (int64, error) {
			s.mu.Lock()
			held := g.claim.seq == g.Seq
			s.mu.Unlock()
			if !held {
				return 0, nil
			}
			return server.EvalInt(ctx, voteScript, s.names.Of(g.Key), g.args[0], g.args[1], s.ttl, g.claim.body, s.delay, g.args[3])
		}, make(chan backendkit.Result[int64], 1)) // nobody reads it: on failure, the next renewal tries again
	}
}
