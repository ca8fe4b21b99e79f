package zookeeper

import (
	"context"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/internal/backendkit"
)

// maxChanges keeps a Multi of claims with the largest keys and values below
// maxBatch.
const maxChanges = 32

// batchDelay is how long a batch can hold back the next. Requests share the one
// connection, so waiting longer for a distant server would only leave that idle.
const batchDelay = 25 * time.Millisecond

// A change is the operations that add a claim to a queue or remove one.
type change struct {
	ops   []any
	joins string // the queue that it adds to, if any
}

// clash reports whether two changes add to the same queue. In one transaction
// the claims would share a zxid, and so a token.
func clash(a, b change) bool { return a.joins != "" && a.joins == b.joins }

// commit makes the changes in one transaction. Most of the server's work is per
// transaction, and little is per operation.
func (s *session) commit(_ context.Context, changes []change) ([]backendkit.Result[[]zk.MultiResponse], error) {
	outcomes := make([]backendkit.Result[[]zk.MultiResponse], len(changes))
	if lone, ok := changes[0].ops[0].(*zk.DeleteRequest); ok && len(changes) == 1 {
		return outcomes, s.conn.Delete(lone.Path, lone.Version)
	}
	var ops []any
	for _, c := range changes {
		ops = append(ops, c.ops...)
	}
	results, err := s.conn.Multi(ops...)
	if err != nil && len(changes) > 1 && len(results) > 0 {
		// The server refused one change, and so made none. Send each on its own.
		return outcomes, each(s.life, len(changes), func(i int) error {
			outcomes[i].Value, outcomes[i].Err = s.conn.Multi(changes[i].ops...)
			return nil
		})
	}
	for i := 0; err == nil && i < len(changes); i++ {
		n := len(changes[i].ops)
		outcomes[i].Value, results = results[:n], results[n:]
	}
	return outcomes, err
}

// listOnce reads each queue once, however many callers ask for it. They share
// the result and must not change it. Every caller asked before the read began,
// so the result includes the caller's earlier writes.
func (s *session) listOnce(_ context.Context, paths []string) ([]backendkit.Result[listing], error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(paths)))
	read := make([]backendkit.Result[listing], len(distinct))
	err := each(s.life, len(distinct), func(i int) error {
		read[i].Value, read[i].Err = s.children(distinct[i])
		return nil
	})
	listings := make([]backendkit.Result[listing], len(paths))
	for i, path := range paths {
		j, _ := slices.BinarySearch(distinct, path)
		listings[i] = read[j]
	}
	return listings, err
}
