package sqlstore

import (
	"context"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	s.awaitInsert(ctx, r.ID)
	found, err := s.removals.do(ctx, r)
	if err != nil {
		return err
	}
	if !found {
		return backend.ErrGone
	}
	s.poller.heard(r.Seq, false)
	return nil
}

// awaitInsert lets an abandoned Enqueue finish. If the removal overtook it, the
// claim would block its key until the next renewal.
func (s *session) awaitInsert(ctx context.Context, id uint64) {
	inserted, ok := s.inserting.Load(id)
	if !ok {
		return
	}
	select {
	case <-inserted.(chan struct{}):
	case <-time.After(s.silence() / 2):
	case <-ctx.Done():
	}
}

// removeAll removes the claims in one transaction, and reports which were there.
func (s *session) removeAll(ctx context.Context, refs []backend.Ref) ([]backendkit.Result[bool], error) {
	return yielding(ctx, s, func(ctx context.Context, conn *Conn) ([]backendkit.Result[bool], error) {
		if s.dialect.InsertMany != nil && len(refs) > 1 {
			return s.removeInOneStatement(ctx, conn, refs)
		}
		// Removals lock too, or one could miss a waiter that has just seen it. They need
		// not be durable. A claim that a crash brings back only delays those behind it,
		// until its session's next renewal or expiry.
		// The server ends a long wait for the lock, since cancelling it from here would
		// close the kept connection.
		statements := s.locks(s.dialect.LockToRemove, keysOf(refs), strconv.FormatInt(s.cfg.TTL.Milliseconds()/20, 10))
		changed := make([]int64, len(refs))
		for i, r := range refs {
			remove := s.statement(s.remove, s.id, int64(r.ID))
			remove.Changed = &changed[i]
			statements = append(statements, remove)
		}
		err := s.run(ctx, conn, statements, nil)
		found := make([]backendkit.Result[bool], len(refs))
		for i := range found {
			found[i].Value = changed[i] > 0
		}
		return found, err
	})
}

// removeInOneStatement reads first, since a DELETE only counts its rows. A claim
// that is evicted in between counts as removed, as it was there during the call.
// Deleting by the primary key locks no other claim, whatever the plan.
func (s *session) removeInOneStatement(ctx context.Context, conn *Conn, refs []backend.Ref) ([]backendkit.Result[bool], error) {
	var seqs []int64
	present := make(map[uint64]bool, len(refs))
	list, ids := inList(refs, func(r backend.Ref) int64 { return int64(r.ID) })
	find := s.statement("SELECT id, seq FROM dsync_claims WHERE id "+list+" AND session = ?", append(ids, s.id)...).rows(func(row Scanner) error {
		var id, seq int64
		err := row.Scan(&id, &seq)
		present[uint64(id)], seqs = true, append(seqs, seq)
		return err
	})
	err := s.run(ctx, conn, nil, []Statement{find})
	if err == nil && len(seqs) > 0 {
		list, args := inList(seqs, func(seq int64) int64 { return seq })
		remove := s.statement("DELETE c FROM dsync_claims c FORCE INDEX (PRIMARY) WHERE seq "+list+" AND session = ?", append(args, s.id)...)
		err = s.run(ctx, conn, []Statement{remove}, nil)
	}
	found := make([]backendkit.Result[bool], len(refs))
	for i, r := range refs {
		found[i].Value, present[r.ID] = present[r.ID], false // a claim is removed only once
	}
	return found, err
}

func keysOf(refs []backend.Ref) []string {
	keys := make([]string, len(refs))
	for i, r := range refs {
		keys[i] = r.Key
	}
	return keys
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	if _, err := s.look(ctx, key, forGrants); err != nil { // so that an expired claim is gone
		return err
	}
	if changed, err := s.change(ctx, s.statement(s.evict, s.name(key), seq)); err != nil || changed {
		return err
	}
	return backend.ErrGone
}
