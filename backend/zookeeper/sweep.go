package zookeeper

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// cellSample is how many cells a session checks in each TTL, besides its own.
const cellSample = 256

// A sweeper is what a session remembers from one sweep to the next.
type sweeper struct {
	mu        sync.Mutex // held during a sweep; guards the fields below
	sweeps    int
	listed    bool     // the cells have been listed at least once
	unchecked []string // what is left of the last listing, in random order
}

// sweep deletes what is no longer needed. It follows each renewal, so it runs
// about four times in a TTL. Errors are left to a later sweep, or to the server.
func (s *session) sweep() {
	if !s.sweeper.mu.TryLock() {
		return
	}
	defer s.sweeper.mu.Unlock()
	s.sweepOwnCells()
	s.sweepQueues(s.life, s.lifetime.timeout()/2) // a key in steady use keeps its queue
	if s.sweeper.sweeps++; s.sweeper.sweeps%4 == 2 {
		s.sweepOtherCells()
	}
}

// sweepQueues deletes the empty queues that this session left at least age ago.
// By default the server deletes only 10,000 a minute, and one client can make more.
func (s *session) sweepQueues(ctx context.Context, age time.Duration) {
	const perMulti = 64
	var idle []string
	before := time.Now().Add(-age)
	s.vacated.Visit(func(key string, left time.Time) bool {
		keep := left.After(before)
		if !keep {
			s.tallies.drop(key)
			if queue, pinned := s.queuePath(key); !pinned {
				idle = append(idle, queue)
			}
		}
		return keep
	})
	batches := slices.Collect(slices.Chunk(idle, perMulti))
	_ = each(ctx, len(batches), func(i int) error { return s.deleteEmpty(batches[i]) })
}

// deleteEmpty deletes those of the queues that exist and are empty.
func (s *session) deleteEmpty(queues []string) error {
	ops := make([]any, len(queues))
	for i, queue := range queues {
		ops[i] = &zk.DeleteRequest{Path: queue, Version: anyVersion}
	}
	for len(ops) > 0 {
		results, err := s.conn.Multi(ops...)
		refused := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil })
		if err == nil || refused < 0 {
			return err
		}
		ops = slices.Delete(ops, refused, refused+1)
	}
	return nil
}

// sweepOwnCells deletes the expired cells that this session wrote.
func (s *session) sweepOwnCells() {
	var dirs []string
	s.expiries.Visit(func(dir string, until int64) bool {
		keep := until > time.Now().UnixMilli()
		if !keep {
			dirs = append(dirs, dir)
		}
		return keep
	})
	s.dropExpired(dirs)
}

// sweepOtherCells checks a sample of all cells, to catch those whose writers have
// gone. It takes further samples for as long as many turn out to have expired.
func (s *session) sweepOtherCells() {
	s.listCellsIfDue()
	for w := &s.sweeper; len(w.unchecked) > 0; {
		dirs := make([]string, min(cellSample, len(w.unchecked)))
		for i := range dirs {
			dirs[i] = s.cells() + "/" + w.unchecked[i]
		}
		clear(w.unchecked[:len(dirs)])
		w.unchecked = w.unchecked[len(dirs):]
		if s.dropExpired(dirs) < cellSample/4 {
			return
		}
	}
}

// listCellsIfDue refills the cells to check. ZooKeeper can only list them all, so
// one listing serves until it is used up, or is mostly out of date. On average a
// session then reads one sample's names in a TTL, however many cells there are.
func (s *session) listCellsIfDue() {
	w := &s.sweeper
	exists, stat, err := s.conn.Exists(s.cells())
	if err != nil || !exists {
		return
	}
	switch count := int(stat.NumChildren); {
	case count == 0:
		w.unchecked = nil
	case len(w.unchecked) > 0 && len(w.unchecked) <= 2*count:
	case w.listed || rand.N(count) < cellSample: // by chance at first, so that the average holds for short sessions too
		names, _, err := s.conn.Children(s.cells())
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		w.unchecked, w.listed = names, w.listed || err == nil
	}
}

// dropExpired deletes those of the cells that have expired, and counts them.
func (s *session) dropExpired(dirs []string) int {
	var count atomic.Int64
	_ = each(s.life, len(dirs), func(i int) error {
		dropped, err := s.dropIfDue(dirs[i])
		if dropped {
			count.Add(1)
		}
		return except(zk.ErrNoNode, err)
	})
	return int(count.Load())
}
