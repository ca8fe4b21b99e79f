package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// This file says what must reach the replicas before a caller may rely on it:
// grants, renewals, values, cells and spent rates. Releases need not, because a claim
// that comes back in a failover only delays the next holder.

const (
	replicaTimeout = time.Second
	maxWaits       = 16 // WAIT blocks its connection, so each needs its own
)

// ErrNotReplicated reports that too few replicas acknowledged a write.
var ErrNotReplicated = errors.New("the write was not replicated")

var errUngranted = errors.New("a failover has undone the grant")

// evalReplicated calls a script that writes, and waits for the replicas. If they
// are too few, it returns the script's reply with [ErrNotReplicated].
func (s *session) evalReplicated(ctx context.Context, script Script, keys []string, args ...string) (Reply, error) {
	select {
	case s.waits <- struct{}{}:
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
	done := make(chan Result, 1)
	s.conn.Tasks.Go(func() {
		defer func() { <-s.waits }()
		ctx, cancel := context.WithTimeout(ctx, 3*replicaTimeout)
		defer cancel()
		runs := []Run{{Key: keys[0], moreKeys: keys[1:], Args: args}}
		s.conn.evalAndWait(ctx, script, runs, quorum{s.Replicas, replicaTimeout})
		done <- Result{Value: runs[0].Reply, Err: runs[0].Err}
	})
	return backendkit.Await(ctx, done)
}

// evalWrite calls a script that writes to one key, and waits for the replicas if there
// have to be any.
func (s *session) evalWrite(ctx context.Context, script Script, key string, args ...string) (Reply, error) {
	if s.Replicas <= 0 {
		return s.conn.Eval(ctx, script, key, args...)
	}
	return s.evalReplicated(ctx, script, []string{key}, args...)
}

// confirm waits until the replicas have the grant of a claim.
func (s *session) confirm(ctx context.Context, r backend.Ref, seq int64) error {
	found, err := integer(s.evalReplicated(ctx, confirmScript, []string{s.queues.Of(r.Key)}, s.field(r.ID)))
	switch {
	case errors.Is(err, ErrNotReplicated):
		return backend.Permanent(err)
	case err == nil && found != 0 && found != seq:
		return errUngranted
	}
	return ifZero(backend.ErrGone, found, err)
}

// evalCell calls a script on a cell. With replicas, even a read waits for them.
// The value may come from a Swap that failed for lack of replicas, and its reader
// would take it for a recorded success.
func (s *session) evalCell(ctx context.Context, script Script, name string, args ...string) (Reply, error) {
	if s.Replicas <= 0 {
		return s.conn.Eval(ctx, script, s.cellName(name), args...)
	}
	return s.evalReplicated(ctx, script, []string{s.cellName(name)}, append(args, "touch")...)
}

// renewAll calls lua/renew.lua for each run. With replicas, a renewal counts only
// once they have it. Otherwise a promoted replica could let the claim expire while
// its holder goes on renewing it on the old primary.
//
// It takes no place in s.waits, so that other calls cannot hold it up.
func (s *session) renewAll(ctx context.Context, runs []Run) error {
	if s.Replicas <= 0 {
		return s.conn.EvalAll(ctx, renewScript, runs)
	}
	limit := s.cfg.TTL / 4
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline)
	}
	// WAIT ends early enough for its answer to arrive, which saves the connection.
	q := quorum{s.Replicas, max(limit*2/3, time.Millisecond)}
	if s.conn.cluster { // leave time to report on the shards that answer
		limit = limit * 7 / 8
	}
	inner, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	byShard := make(map[string][]int)
	for i, r := range runs {
		shard := s.conn.client.ShardOf(r.Key)
		runs[i].Err, byShard[shard] = errSilent, append(byShard[shard], i)
	}
	type outcome struct {
		places []int
		runs   []Run // a copy, since the request may outlive the call
	}
	done := make(chan outcome, len(byShard))
	for _, places := range byShard {
		own := make([]Run, len(places))
		for i, place := range places {
			own[i] = runs[place]
		}
		s.conn.Tasks.Go(func() {
			// The pool may hand out connections that this side has closed.
			for range 1 + maxWaits {
				s.conn.evalAndWait(inner, renewScript, own, q)
				if !errors.Is(own[0].Err, net.ErrClosed) {
					break
				}
			}
			done <- outcome{places, own}
		})
	}
	for range byShard {
		select {
		case o := <-done:
			for i, place := range o.places {
				runs[place] = o.runs[i]
			}
		case <-inner.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A quorum is how many replicas must acknowledge a write, and how soon.
type quorum struct {
	replicas int
	timeout  time.Duration
}

// check reads the reply to WAIT.
func (q quorum) check(r Result) error {
	acks, err := integer(r.Value, r.Err)
	if err == nil && acks < int64(q.replicas) {
		return fmt.Errorf("%w: %d of %d replicas acknowledged it in %v", ErrNotReplicated, acks, q.replicas, q.timeout.Round(time.Millisecond))
	}
	return err
}
