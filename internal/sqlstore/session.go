package sqlstore

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

type session struct {
	*Store
	cfg     backend.Config
	id      int64
	spends  backendkit.Batcher[[]backend.Step, []backend.Outcome]
	poller  *poller
	life    *backendkit.Life
	tallies tallies

	arrivals      *gatherer[backend.Claim, backendkit.Place]
	removals      *gatherer[backend.Ref, bool]
	looks         *gatherer[string, *queue]
	confirmations *gatherer[backend.Ref, backendkit.Place]

	reserve *reserve
	leave   func() // leaves the reserve, once

	inserting    sync.Map     // from a claim's ID to a channel that is closed when its insert ends
	renewals     atomic.Int64 // attempts so far
	renewalTime  atomic.Int64 // how long the last one that succeeded took, in ns
	unreplicated atomic.Bool  // a read of a queue has found the dialect's Unreplicated true
}

// ttl is in ms, and one more since the database rounds its clock down.
func (s *session) ttl() int64 { return s.cfg.TTL.Milliseconds() + 1 }

// name returns what the tables call key's queue. It is bytes, so that no
// collation applies, and a namespace has no slash.
func (s *session) name(key string) []byte { return []byte(s.cfg.Namespace + "/" + key) }

func (s *session) key(name []byte) string {
	return string(name[min(len(name), len(s.cfg.Namespace)+1):])
}

func (s *session) Renew(ctx context.Context, _ []backend.Ref) (backend.Renewal, error) {
	attempt := s.renewals.Add(1)
	live, err := urgent(ctx, s, func(ctx context.Context, conn *Conn) ([]backend.Ref, error) {
		return s.renew(ctx, conn, attempt)
	})
	if err != nil {
		if ctx.Err() != nil {
			s.dropSilentConns()
		}
		return backend.Renewal{}, err
	}
	s.poller.rest()
	if attempt%sweepEvery == 2 {
		s.tallies.clear()
		s.life.Tasks.Go(s.sweep)
	}
	return backend.Renewal{TTL: s.cfg.TTL, Live: live}, nil
}

// renew returns the session's claims. Each attempt changes the session's row, and
// so waits for a replica if commits do.
func (s *session) renew(ctx context.Context, conn *Conn, attempt int64) ([]backend.Ref, error) {
	// An old attempt may read the clock and then wait for the row. Attempts are
	// numbered so that it cannot shorten the expiry that a newer one has set.
	renew := s.statement("UPDATE dsync_sessions SET expires = {now} + ?, renewals = ? WHERE id = ? AND renewals < ? AND expires > {now}",
		s.ttl(), attempt, s.id, attempt)

	var renewed bool
	var live []backend.Ref
	list := s.statement(`SELECT c.queue, c.id, c.seq FROM dsync_sessions s LEFT JOIN dsync_claims c ON c.session = s.id
		WHERE s.id = ? AND s.renewals = ?`, s.id, attempt).rows(func(row Scanner) error {
		var name []byte
		var id, seq sql.NullInt64
		err := row.Scan(&name, &id, &seq)
		if renewed = true; err == nil && id.Valid {
			live = append(live, backend.Ref{Key: s.key(name), ID: uint64(id.Int64), Seq: seq.Int64})
		}
		return err
	})
	began := time.Now()
	if err := s.run(ctx, conn, []Statement{renew}, []Statement{list}); err != nil {
		return nil, err
	}
	if !renewed {
		return nil, backend.ErrExpired
	}
	s.renewalTime.Store(int64(time.Since(began)))
	return live, nil
}

// dropSilentConns pings all idle connections at once, which makes the pool drop
// the silent ones. A firewall forgets them all together. If renewals found that
// out one connection at a time, they would run out of attempts.
func (s *session) dropSilentConns() {
	for range s.pool.Stats().Idle {
		s.life.Tasks.Go(func() {
			ctx, cancel := context.WithTimeout(s.life, max(s.cfg.TTL/10, s.slowAnswer()/2))
			defer cancel()
			_ = s.pool.PingContext(ctx)
		})
	}
}

func (s *session) Revoke(ctx context.Context) error {
	_, err := urgent(ctx, s, func(ctx context.Context, conn *Conn) (struct{}, error) {
		err := s.run(ctx, conn, []Statement{s.statement("DELETE FROM dsync_sessions WHERE id = ?", s.id)}, nil)
		if err == nil {
			err = s.run(ctx, conn, []Statement{s.statement("DELETE FROM dsync_claims WHERE session = ?", s.id)}, nil)
		}
		return struct{}{}, err
	})
	return err
}

func (s *session) Close() {
	s.life.Close()
	s.leave()
}
