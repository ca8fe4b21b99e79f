package record

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// sweepCost is how much each listed record delays the next sweep, where that comes to more than a TTL.
const sweepCost = 5 * time.Millisecond

// sweepNowAndThen clears what nobody else looks at: expired sessions, keys with only dead claims,
// and cells that have run out. The session with the smallest ID sweeps once in a TTL. The others
// do so ever more seldom, so a whole fleet makes about two sweeps in that time.
func (s *session) sweepNowAndThen() {
	for pause := s.cfg.TTL / 2; tasks.Sleep(s.life, pause); {
		ctx, cancel := context.WithTimeout(s.life, max(s.cfg.TTL, time.Minute))
		rank, size, err := s.sweep(ctx)
		cancel()
		if err != nil {
			s.cfg.Log("cannot clear up: " + err.Error())
		}
		pause = max(s.cfg.TTL, time.Duration(size)*sweepCost) * time.Duration(min(1+rank*rank, 10_000))
	}
}

// sweep returns how many live sessions have a smaller ID, and how many records it listed.
func (s *session) sweep(ctx context.Context) (rank, size int, _ error) {
	records, _, err := s.store.List(ctx, Selector{Tag: s.layout.swept})
	if err != nil {
		return 0, 0, err
	}
	ids := s.sightAll(records)
	_, sessionsErr := s.bury(ctx, ids)
	s.mu.Lock()
	for _, id := range ids {
		if id < s.id && !s.isGone(id) {
			rank++
		}
	}
	s.mu.Unlock()

	ofKind := func(kind string) []Record {
		return slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return !strings.HasPrefix(r.Name, "dsync."+kind+".") })
	}
	return rank, len(records), errors.Join(sessionsErr, s.sweepKeys(ctx, ofKind("key")), s.sweepCells(ctx, ofKind("cell")))
}

// sweepKeys makes one request at a time, as does sweepCells, since nobody is waiting.
func (s *session) sweepKeys(ctx context.Context, records []Record) error {
	queues, err := s.buryIn(ctx, records)
	for i := 0; i < len(queues) && err == nil; i++ {
		k, done := s.use(queues[i].key)
		_, err = s.purge(ctx, k, queues[i])
		done()
	}
	return err
}

func (s *session) sweepCells(ctx context.Context, records []Record) error {
	for _, r := range records {
		if d, err := decode[cellData](r); err == nil && s.hasRunOut(r, d) {
			if err := s.store.Delete(ctx, r); err != nil && !errors.Is(err, ErrStale) {
				return err
			}
		}
	}
	return nil
}
