package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/redisconn"
)

// A grant is a granted claim as a renewal found it.
type grant struct {
	backend.Ref
	claim *claim
	args  []string // the field, the attempt, the TTL and the sequence number
}

// A report is one server's answer to a renewal.
type report struct {
	server *redisconn.Conn
	runs   []redisconn.Run // one for each grant
}

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	// The client counts from before the call, which takes off the time elapsed.
	// This allows for the servers' clocks running fast.
	renewal := backend.Renewal{TTL: s.cfg.TTL - s.cfg.TTL/100 - 2*time.Millisecond}
	var grants []grant
	var strays []backend.Ref // given up, but a vote for them may have landed late
	s.mu.Lock()
	s.renewals.Add(1)
	for _, ref := range claims {
		switch cl := s.claims[ref.ID]; {
		case cl == nil:
			strays = append(strays, ref)
		case cl.seq == 0:
			renewal.Live = append(renewal.Live, backend.Ref{Key: ref.Key, ID: ref.ID})
		default:
			ref.Seq = cl.seq
			grants = append(grants, grant{ref, cl, []string{cl.field, itoa(cl.attempt), s.ttl, itoa(cl.seq)}})
		}
	}
	s.mu.Unlock()

	reports, err := poll(ctx, s, nil, func(ctx context.Context, server *redisconn.Conn) (report, error) {
		return s.renewOn(ctx, server, grants, strays)
	}, func(reports []report) bool { return len(reports) == len(s.servers) || len(grants) == 0 })
	if err != nil {
		return backend.Renewal{}, err
	}
	for i, g := range grants {
		var kept int
		var missing []*redisconn.Conn
		for _, r := range reports {
			if n, _ := r.runs[i].Reply.AsInt64(); n > 0 {
				kept++
			} else if r.runs[i].Err == nil {
				missing = append(missing, r.server)
			}
		}
		switch {
		case kept >= s.majority():
			renewal.Live = append(renewal.Live, g.Ref)
			s.spread(g, missing)
		case len(s.servers)-len(missing) >= s.majority():
			renewal.Unsure = append(renewal.Unsure, g.Ref)
		}
	}
	return renewal, nil
}

func (s *session) renewOn(ctx context.Context, server *redisconn.Conn, grants []grant, strays []backend.Ref) (report, error) {
	// This fails at once if the server is down, and is the sign of life for
	// claims that only wait.
	if _, err := server.Eval(ctx, listScript, s.names.Of(pingKey)); err != nil {
		return report{}, err
	}
	var runs, withdrawals []redisconn.Run
	for _, g := range grants {
		runs = append(runs, redisconn.Run{Key: s.names.Of(g.Key), Args: g.args})
	}
	for _, ref := range strays {
		withdrawals = append(withdrawals, redisconn.Run{Key: s.names.Of(ref.Key), Args: []string{s.field(ref.ID), everyAttempt}})
	}
	if err := server.EvalAll(ctx, renewScript, runs); err != nil {
		return report{}, err
	}
	return report{server, runs}, server.EvalAll(ctx, withdrawScript, withdrawals)
}

// spread asks for the votes that a claim lacks though a majority has just renewed
// it, as from a server that was down. Otherwise the next minority to fail could
// cost it its majority.
func (s *session) spread(g grant, missing []*redisconn.Conn) {
	for _, server := range missing {
		before, done := s.follow(g.claim.order, slices.Index(s.servers, server))
		s.tasks.Go(func() {
			defer close(done)
			ctx, cancel := context.WithTimeout(s.life, straggle)
			defer cancel()
			if before != nil {
				<-before
			}
			s.mu.Lock()
			held := g.claim.seq == g.Seq
			s.mu.Unlock()
			if held { // on failure, the next renewal tries again
				_, _ = server.Eval(ctx, voteScript, s.names.Of(g.Key), g.args[0], g.args[1], s.ttl, g.claim.body, s.delay, g.args[3])
			}
		})
	}
}
