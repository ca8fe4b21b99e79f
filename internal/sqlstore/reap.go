package sqlstore

import (
	"context"
)

// sweepEvery is how many renewals pass between a session's sweeps: a TTL.
const sweepEvery = 4

// reap ends a session if it has expired. Its claims stop counting at once.
func (s *Store) reap(ctx context.Context, id int64) error {
	if err := s.write(ctx, s.statement("DELETE FROM dsync_sessions WHERE id = ? AND expires <= {now}", id)); err != nil {
		return err
	}
	return s.dropClaims(ctx, id)
}

// dropClaims deletes the rows of a session's claims, if it has ended.
func (s *Store) dropClaims(ctx context.Context, id int64) error {
	return s.write(ctx, s.statement(
		"DELETE FROM dsync_claims WHERE session = ? AND NOT EXISTS (SELECT 1 FROM dsync_sessions WHERE id = ?)", id, id))
}

// sweep clears what crashed clients have left on keys that nobody reads.
func (s *session) sweep() {
	ctx, cancel := context.WithTimeout(s.life, s.cfg.TTL)
	defer cancel()
	var dead []int64
	err := s.read(ctx, s.statement(`SELECT id FROM dsync_sessions WHERE expires <= {now}
		UNION SELECT session FROM dsync_claims c WHERE NOT EXISTS (SELECT 1 FROM dsync_sessions s WHERE s.id = c.session)`,
	).rows(func(row Scanner) error {
		dead = append(dead, 0)
		return row.Scan(&dead[len(dead)-1])
	}))
	for i := 0; err == nil && i < len(dead); i++ {
		err = s.reap(ctx, dead[i])
	}
	if err != nil {
		s.cfg.Log("sweeping dead rows: " + err.Error())
	}
}
