package sqlstore

import (
	"context"
	"math/rand/v2"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// Some databases make commits wait for a replica, but show a commit whose client gave
// up waiting. A failover can undo that commit. So there, a plain read must not decide
// that a job has run or that a waiter is granted.

// readReplicated runs reads, and returns once the replica has all that they saw.
//
// A write follows in the same transaction, and so on the same server. A replica
// receives commits in order, so it then has all earlier ones. The write is a session
// that has already expired, which locks nothing in use, and which a sweep deletes.
func (s *session) readReplicated(ctx context.Context, reads ...Statement) error {
	barrier := s.statement("INSERT INTO dsync_sessions (id, expires, renewals) VALUES (?, 0, 0)", rand.Int64())
	return s.run(ctx, nil, append(reads, barrier), nil)
}

// confirmAll returns the places of claims that a plain read has shown as granted.
func (s *session) confirmAll(ctx context.Context, claims []backend.Ref) ([]backendkit.Result[backendkit.Place], error) {
	snap := make(snapshot, len(claims))
	if err := s.readReplicated(ctx, s.selects(keysOf(claims), forGrants, snap)...); err != nil {
		return nil, err
	}
	snap.order()
	places := make([]placement, len(claims))
	for i, c := range claims {
		places[i].Value, _, places[i].Err = s.locate(snap[c.Key], c.ID)
	}
	return places, nil
}
