package sqlstore

import (
	"context"
	"math"
	"strconv"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A window is a part of one queue: some of the session's claims, and the claims just
// ahead of them. A claim that is kept out of a window is kept out of the whole queue.
// So most claims find their place at a cost that does not grow with the queue.
type window struct {
	key    string
	claims []backend.Claim
	last   int64 // the window ends at this sequence number
	load   bool  // also read the queue's load
}

// tail is the last of a window that ends where its queue ends.
const tail = math.MaxInt64

// longRun is how many claims ahead a window has, if a few may not keep its claims out.
const longRun = 63

// size returns how many rows to read.
func (w window) size() int {
	ahead := 0
	for _, c := range w.claims {
		if room := c.Limit - c.Weight; room < backendkit.MaxBlockers {
			ahead = max(ahead, int(room)+1) // each claim weighs at least 1
		} else {
			ahead = longRun
		}
	}
	return Padded(ahead + len(w.claims))
}

// settleWindow is settle for the key of w. It reads the whole queue only if w does
// not show whether its claims are granted, or has an expired session.
func (s *session) settleWindow(ctx context.Context, writes []Statement, w window) (snapshot, error) {
	snap := make(snapshot, 1)
	var load float64
	if err := s.run(ctx, nil, writes, []Statement{s.selectWindow(w, snap, &load)}); err != nil {
		return nil, err
	}
	expired := snap.order()
	if q := snap[w.key]; q != nil && len(expired) == 0 {
		if len(q.rows) >= w.size() { // there may be more claims ahead
			q.granted, q.load = 0, load
			// A read that was repeated can have more rows, with a gap among them. And a
			// failover can undo an unreplicated expiry that a tally has relied on.
			if len(q.rows) == w.size() && !s.unreplicated.Load() {
				q.granted, q.total = s.tallies.grant(w.key, q)
			}
		}
		if s.decides(q, w.claims) {
			return snap, nil
		}
	}
	return s.settle(ctx, nil, []string{w.key}, forGrants)
}

// decides reports whether q shows each of the claims as either granted or kept out.
func (s *session) decides(q *queue, claims []backend.Claim) bool {
	fitting := backend.Granted(q.entries)
	for _, c := range claims {
		if p, i, _ := s.locate(q, c.ID); p.Seq == 0 || !p.Granted && i < fitting {
			return false
		}
	}
	return true
}

// selectWindow returns the statement that reads w into snap.
//
// It has no join, so that every database reads the index backwards and stops at the
// limit. A claim whose session has been deleted therefore shows as expired. The limit
// is not an argument, or PostgreSQL would plan the statement again for each call.
func (s *session) selectWindow(w window, snap snapshot, load *float64) Statement {
	columns := s.columns("COALESCE((SELECT s.expires FROM dsync_sessions s WHERE s.id = c.session), 0)")
	args := []any{s.name(w.key), w.last}
	var extra []any
	if w.load {
		columns += ", (SELECT COALESCE(SUM(a.weight * 1e0 / a.weight_limit), 0) FROM dsync_claims a WHERE a.queue = ? AND a.seq < ? AND a.weight_limit > 0)"
		args, extra = append(args, args...), []any{load}
	}
	return s.statement("SELECT "+columns+" FROM dsync_claims c "+s.dialect.ByQueue+
		" WHERE c.queue = ? AND c.seq <= ? ORDER BY c.seq DESC LIMIT "+strconv.Itoa(w.size()), args...).rows(s.scanner(forGrants, snap, extra...))
}
