package sqlstore

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

type placement = backendkit.Result[backendkit.Place]

// Hash returns the number by which a name is locked.
func Hash(name []byte) uint64 {
	h := fnv.New64a()
	h.Write(name)
	return h.Sum64()
}

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	if c.Try && !s.tallies.hadRoom(c) { // most refusals need no write
		q, err := s.looks.do(ctx, c.Key)
		if err != nil {
			return 0, false, err
		}
		joined := append(slices.Clip(q.entries), backend.Entry{Weight: c.Weight, Limit: c.Limit})
		if p, _, _ := s.locate(q, c.ID); p.Seq == 0 && backend.Granted(joined) < len(joined) {
			return 0, false, backend.ErrBusy
		}
	}
	p, err := s.arrivals.do(ctx, c)
	switch {
	case err != nil:
		return 0, false, err
	case p.Seq == 0:
		return 0, false, s.whyGone(ctx)
	}
	p, err = backendkit.FinishEnqueue(c, p, func() error { return s.Remove(ctx, c.Ref) })
	return p.Seq, p.Granted, err
}

// enqueueAll adds the claims in one transaction, and returns the place of each.
func (s *session) enqueueAll(ctx context.Context, claims []backend.Claim) ([]placement, error) {
	inserted := make(chan struct{})
	for _, c := range claims {
		s.inserting.Store(c.ID, inserted)
	}
	places := s.place(ctx, claims)
	for _, c := range claims {
		s.inserting.CompareAndDelete(c.ID, inserted)
	}
	close(inserted)
	return places, nil
}

func (s *session) place(ctx context.Context, claims []backend.Claim) []placement {
	places := make([]placement, len(claims))
	snap, err := s.insert(ctx, claims)
	for i, c := range claims {
		switch {
		case errors.Is(err, ErrOutOfOrder) && len(claims) > 1: // nothing was added, and other keys may be sound
			places[i] = s.place(ctx, claims[i:i+1])[0]
		case err != nil:
			places[i].Err = err
		default:
			places[i].Value, _, places[i].Err = s.locate(snap[c.Key], c.ID)
		}
	}
	return places
}

// insert adds the claims, and then reads their queues. Reading after the writes is
// enough, since every claim ahead has committed earlier.
func (s *session) insert(ctx context.Context, claims []backend.Claim) (snapshot, error) {
	keys := make([]string, len(claims))
	for i, c := range claims {
		keys[i] = c.Key
	}
	keys = slices.Compact(keys)
	writes := append(s.locks(s.dialect.Lock, keys), s.inserts(claims)...)
	if len(keys) > 1 { // a window for each key would take a statement for each
		return s.settle(ctx, writes, keys, forGrants)
	}
	snap, err := s.settleWindow(ctx, writes, window{key: keys[0], claims: claims, last: tail})
	s.tallies.note(keys[0], snap[keys[0]])
	return snap, err
}

// locks returns the statement that locks the queues of keys, unless the dialect's lock
// is empty. The queues' hashes follow the other arguments.
func (s *session) locks(lock Lock, keys []string, args ...any) []Statement {
	if lock.One == "" {
		return nil
	}
	hashes := make([]int64, len(keys))
	for i, key := range keys {
		hashes[i] = int64(Hash(s.name(key)))
	}
	slices.Sort(hashes) // against deadlock
	if hashes = slices.Compact(hashes); len(hashes) == 1 {
		return []Statement{s.statement(lock.One, append(args, hashes[0])...)}
	}
	return []Statement{s.statement(lock.Many, append(args, hashes)...)}
}

// watched returns the column candidate, which is true for a group's member too.
func watched(c backend.Claim) bool { return c.Candidate || c.Member }

// inserts returns the statements that add the claims.
func (s *session) inserts(claims []backend.Claim) (statements []Statement) {
	d := &s.dialect
	switch {
	case d.InsertMany != nil:
		rows := make([]NewClaim, len(claims))
		for i, c := range claims {
			rows[i] = s.newClaim(c)
		}
		query, args := d.InsertMany(rows)
		statements = append(statements, s.statement(query, args...))
	case d.InsertArrays != "" && len(claims) > 1:
		statements = append(statements, s.insertArrays(claims))
	default:
		for _, c := range claims {
			statements = append(statements, s.statement(d.Insert, s.newClaim(c).Args...))
		}
	}
	if d.Announce != "" && slices.ContainsFunc(claims, watched) {
		statements = append(statements, s.statement(d.Announce, int64(0)))
	}
	return statements
}

func (s *session) newClaim(c backend.Claim) NewClaim {
	name := s.name(c.Key)
	return NewClaim{name, []any{name, s.id, int64(c.ID), c.Weight, c.Limit, []byte(s.cfg.Owner), []byte(c.Value), watched(c)}}
}

// insertArrays returns the dialect's InsertArrays for the claims.
func (s *session) insertArrays(claims []backend.Claim) Statement {
	var names, values [][]byte
	var ids, weights, limits []int64
	var candidates []bool
	for _, c := range claims {
		if slices.Contains(ids, int64(c.ID)) { // one statement may not write a row twice
			continue
		}
		names, values = append(names, s.name(c.Key)), append(values, []byte(c.Value))
		ids, weights, limits = append(ids, int64(c.ID)), append(weights, c.Weight), append(limits, c.Limit)
		candidates = append(candidates, watched(c))
	}
	return s.statement(s.dialect.InsertArrays, s.id, []byte(s.cfg.Owner), names, ids, weights, limits, values, candidates)
}

// whyGone tells a session that has ended from a claim that was evicted.
func (s *session) whyGone(ctx context.Context) error {
	alive, err := request(ctx, s, func(ctx context.Context) (n int64, err error) {
		err = s.read(ctx, s.statement("SELECT COUNT(*) FROM dsync_sessions WHERE id = ?", s.id).rows(into(&n)))
		return n, err
	})
	switch {
	case err != nil:
		return err
	case alive == 0:
		return backend.ErrExpired
	}
	return backend.ErrGone
}
