package zookeeper

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"
)

// maxChanges keeps a Multi of claims with the largest keys and values below
// maxBatch.
const maxChanges = 32

// A change is the operations that add a claim to a queue or remove one.
type change struct {
	ops   []any
	joins string // the queue that it adds to, if any
}

// clash keeps apart claims on one queue, which would share a zxid and so a token.
func clash(a, b change) bool { return a.joins != "" && a.joins == b.joins }

// A changed is the outcome of a change.
type changed struct {
	results []zk.MultiResponse
	err     error
}

// apply makes a change, in one transaction with others that are waiting. The
// server's work is mostly for each transaction, and little for each operation.
func (s *session) apply(c change) ([]zk.MultiResponse, error) {
	outcome, err := s.changes.Do(s.life, c)
	return outcome.results, errors.Join(err, outcome.err)
}

func (s *session) commit(_ context.Context, changes []change) ([]changed, error) {
	if lone, ok := changes[0].ops[0].(*zk.DeleteRequest); ok && len(changes) == 1 {
		return []changed{{err: s.conn.Delete(lone.Path, lone.Version)}}, nil
	}
	var ops []any
	for _, c := range changes {
		ops = append(ops, c.ops...)
	}
	results, err := s.conn.Multi(ops...)
	outcomes := make([]changed, len(changes))
	if err != nil && len(changes) > 1 && len(results) > 0 {
		// The server refused one, and so made none.
		return outcomes, each(s.life, len(changes), func(i int) error {
			outcomes[i].results, outcomes[i].err = s.conn.Multi(changes[i].ops...)
			return nil
		})
	}
	for i := 0; err == nil && i < len(changes); i++ {
		n := len(changes[i].ops)
		outcomes[i].results, results = results[:n], results[n:]
	}
	return outcomes, err
}

// A listing is the outcome of reading a queue. Callers share it, and only read it.
type listing struct {
	queue []child
	err   error
}

// listOnce reads each of the queues once, however many ask for it. Each has asked
// before the read begins, so it shows all that they had done by then.
func (s *session) listOnce(_ context.Context, paths []string) ([]listing, error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(paths)))
	read := make([]listing, len(distinct))
	err := each(s.life, len(distinct), func(i int) error {
		read[i].queue, read[i].err = s.children(distinct[i])
		return nil
	})
	listings := make([]listing, len(paths))
	for i, path := range paths {
		j, _ := slices.BinarySearch(distinct, path)
		listings[i] = read[j]
	}
	return listings, err
}
