package etcd

import (
	"bytes"
	"cmp"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A queue is one read of a key's claims. Waiters share it, so it never changes.
type queue struct {
	kvs      []*mvccpb.KeyValue
	entries  []backend.Entry // in step with kvs
	rev      int64           // the revision at which it was read
	headless bool            // the read left out some older claims
}

func newQueue(kvs []*mvccpb.KeyValue, rev int64) *queue {
	// etcd does not know how ties are broken, so it cannot sort for us.
	slices.SortStableFunc(kvs, func(a, b *mvccpb.KeyValue) int {
		if a.CreateRevision != b.CreateRevision {
			return cmp.Compare(a.CreateRevision, b.CreateRevision)
		}
		return cmp.Compare(sequence(a), sequence(b))
	})
	q := &queue{kvs: kvs, rev: rev, entries: make([]backend.Entry, len(kvs))}
	for i, kv := range kvs {
		q.entries[i] = backendkit.DecodeNode(string(kv.Value))
		q.entries[i].Seq = sequence(kv)
	}
	return q
}

// without returns q without the claims that were deleted after q was read.
func (q *queue) without(deletions []*clientv3.Event) *queue {
	rest := &queue{rev: q.rev, headless: q.headless, kvs: make([]*mvccpb.KeyValue, 0, len(q.kvs)), entries: make([]backend.Entry, 0, len(q.kvs))}
	for i, kv := range q.kvs {
		if !slices.ContainsFunc(deletions, func(e *clientv3.Event) bool { return e.Kv.ModRevision > q.rev && bytes.Equal(e.Kv.Key, kv.Key) }) {
			rest.kvs, rest.entries = append(rest.kvs, kv), append(rest.entries, q.entries[i])
		}
	}
	return rest
}

// index returns the index in q of the session's claim with the given name, or -1.
func (s *session) index(q *queue, name string) int {
	return slices.IndexFunc(q.kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == name && kv.Lease == int64(s.lease) })
}

// locate returns the place of the session's claim with the given name, if q shows it.
// A headless queue can show that a claim must wait, but not that it is granted or gone.
func (s *session) locate(q *queue, name string) (p backendkit.Place, known bool) {
	if i := s.index(q, name); i >= 0 {
		p = backendkit.Locate(q.entries, i, func(j int) string { return string(q.kvs[j].Key) })
	}
	if q.headless && (p.Granted || p.Seq == 0) {
		return backendkit.Place{}, false
	}
	return p, true
}
