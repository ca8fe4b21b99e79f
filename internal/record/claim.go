package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (seq int64, granted bool, err error) {
	if err := s.checkAlive(ctx); err != nil {
		return 0, false, err
	}
	k, done := s.use(c.Key)
	defer done()
	for died := false; ; died = true {
		q, err := s.edit(ctx, k, patient, func(q *queue) (bool, error) { return s.add(q, c) })
		i, holders := q.find(s.id, c.ID), q.granted()
		if err == nil && i < 0 { // a Remove shared the write
			return 0, false, backend.ErrGone
		}
		if err == nil {
			seq = q.claims[i].Seq
		}
		if err == nil && i < holders {
			return seq, true, nil
		}
		if len(q.claims) == 0 {
			return 0, false, err
		}

		// The caller may not stay to wait, so look now for holders that died long ago. A
		// claim that was refused has no Wait to look at the others. Clients often die together.
		ahead := q.claims
		if err == nil && died {
			ahead = ahead[:i]
		} else if err == nil {
			ahead = ahead[:holders]
		}
		_, buryErr := s.bury(ctx, sessionsOf(ahead))
		switch {
		case len(s.withoutDead(q).claims) < len(q.claims):
		case errors.Is(buryErr, backend.ErrExpired):
			return 0, false, buryErr
		default:
			return seq, false, err
		}
	}
}

func (s *session) add(q *queue, c backend.Claim) (bool, error) {
	if q.find(s.id, c.ID) >= 0 {
		return false, nil
	}
	longer := queue{q.record, c.Key, append(q.claims, claim{ // q keeps its length until the claim is accepted
		Session: s.id, ID: c.ID, Weight: c.Weight, Limit: c.Limit,
		Since: time.Now().UnixMilli(), Owner: []byte(s.cfg.Owner), Value: []byte(c.Value),
	})}
	if c.Try && longer.granted() < len(longer.claims) {
		return false, backend.ErrBusy
	}
	if err := longer.checkRoom(); err != nil {
		return false, err
	}
	*q = longer
	return true, nil
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	return s.drop(ctx, r.Key, func(c claim) bool { return c.Session == s.id && c.ID == r.ID })
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	return s.drop(ctx, key, func(c claim) bool { return c.Seq == seq })
}

func (s *session) drop(ctx context.Context, key string, match func(claim) bool) error {
	k, done := s.use(key)
	defer done()
	_, err := s.edit(ctx, k, eager, func(q *queue) (bool, error) {
		i := slices.IndexFunc(q.claims, match)
		if i < 0 {
			return false, backend.ErrGone
		}
		q.claims = slices.Delete(q.claims, i, i+1)
		return true, nil
	})
	return err
}

func (c claim) stamp() string { return fmt.Sprint(c.Seq, ".", c.Edits) }

func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	k, done := s.use(r.Key)
	defer done()
	q, err := s.read(ctx, k)
	if err != nil {
		return "", err
	}
	i := q.find(s.id, r.ID)
	if i < 0 {
		return "", backend.ErrGone
	}
	return q.claims[i].stamp(), nil
}

func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	if err := s.checkAlive(ctx); err != nil {
		return err
	}
	k, done := s.use(c.Key)
	defer done()
	_, err := s.edit(ctx, k, patient, func(q *queue) (bool, error) {
		i := q.find(s.id, c.ID)
		if i < 0 {
			return false, backend.ErrGone
		}
		old := q.claims[i]
		if old.stamp() != stamp {
			return false, backend.ErrConflict
		}
		q.claims[i].Value, q.claims[i].Edits = []byte(c.Value), old.Edits+1
		if err := q.checkRoom(); err != nil && len(c.Value) > len(old.Value) {
			q.claims[i] = old
			return false, err
		}
		return true, nil
	})
	return err
}

func (s *session) Queue(ctx context.Context, key string) (entries []backend.Entry, _ error) {
	k, done := s.use(key)
	defer done()
	q, err := s.read(ctx, k)
	if err == nil {
		_, err = s.bury(ctx, sessionsOf(q.claims))
	}
	if err != nil {
		return nil, err
	}
	for _, c := range s.withoutDead(q).claims {
		entries = append(entries, c.entry())
	}
	return entries, nil
}

func (s *session) Keys(ctx context.Context, prefix string) (keys []string, _ error) {
	records, _, err := s.store.List(ctx, Selector{Tag: s.layout.keys})
	if err != nil {
		return nil, err
	}
	queues, err := s.buryIn(ctx, records)
	for _, q := range queues {
		if strings.HasPrefix(q.key, prefix) && len(s.withoutDead(q).claims) > 0 {
			keys = append(keys, q.key)
		}
	}
	return keys, err
}

// buryIn decodes keys' records, and buries the expired sessions in them. It skips a record
// that it cannot decode.
func (s *session) buryIn(ctx context.Context, records []Record) (queues []queue, _ error) {
	var claims []claim
	for _, r := range records {
		if q, err := decodeQueue(r); err == nil {
			queues, claims = append(queues, q), append(claims, q.claims...)
		}
	}
	_, err := s.bury(ctx, sessionsOf(claims))
	return queues, err
}
