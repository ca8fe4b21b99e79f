package etcd

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// maxBatch keeps a transaction within etcd's limit of 128 operations. A write
// takes up to two.
const maxBatch = 60

// A write enqueues or removes one claim.
type write struct {
	backend.Claim
	remove bool
	label  label
}

// written is the outcome of a write.
type written struct {
	backendkit.Place        // of a claim that was enqueued
	queue            *queue // what was read of the queue that it joined; may be nil
	removed          bool   // the claim was there to remove
}

// clash reports whether two writes must not share a transaction. etcd refuses
// two writes to one etcd key, and two claims must not get the same sequence
// number.
func clash(a, b write) bool { return tie(a.label.number) == tie(b.label.number) && a.Key == b.Key }

// commit makes the writes in one transaction, which then surveys each queue that
// was joined.
func (s *session) commit(ctx context.Context, writes []write) ([]backendkit.Result[written], error) {
	ctx = clientv3.WithRequireLeader(ctx)
	ours := func(name string) clientv3.Cmp { return clientv3.Compare(clientv3.LeaseValue(name), "=", s.lease) }
	if w := writes[0]; len(writes) == 1 && w.remove { // the server does less if nothing is nested
		name := s.nameOf(w.Key, w.label)
		resp, err := s.client.Txn(ctx).If(ours(name)).Then(clientv3.OpDelete(name)).Commit()
		return []backendkit.Result[written]{{Value: written{removed: err == nil && resp.Succeeded}}}, classify(err)
	}
	ops := make([]clientv3.Op, len(writes), 2*len(writes))
	var surveys []*survey
	byKey := make(map[string]*survey)
	for i, w := range writes {
		name := s.nameOf(w.Key, w.label)
		if w.remove {
			ops[i] = clientv3.OpTxn([]clientv3.Cmp{ours(name)}, []clientv3.Op{clientv3.OpDelete(name)}, nil)
			continue
		}
		ops[i] = s.put(w, name)
		if byKey[w.Key] == nil {
			byKey[w.Key] = &survey{session: s, key: w.Key}
			surveys = append(surveys, byKey[w.Key])
		}
		byKey[w.Key].add(joiner{write: w, name: name, index: i})
	}
	for _, v := range surveys {
		ops = append(ops, v.request())
	}
	resp, err := s.client.Txn(ctx).Then(ops...).Commit()
	if err != nil {
		return nil, classify(err)
	}

	results := make([]backendkit.Result[written], len(writes))
	for i, w := range writes {
		results[i].Value.removed = w.remove && resp.Responses[i].GetResponseTxn().Succeeded
	}
	var unfinished []*survey
	for i, v := range surveys {
		if done := v.report(resp, resp.Responses[len(writes)+i], results); !done {
			unfinished = append(unfinished, v)
		}
	}
	if len(unfinished) > 0 {
		s.finishSurveys(ctx, unfinished, results)
	}
	return results, nil
}

// triesMutex reports whether c is a try that joins only an empty queue.
func triesMutex(c backend.Claim) bool { return c.Try && c.Limit == 1 }

// put returns the operation that adds a claim. A second put of one name keeps its
// place, so this is idempotent.
func (s *session) put(w write, name string) clientv3.Op {
	value := backendkit.EncodeNode(w.Claim, s.cfg.Owner)
	if w.label.class != "" {
		return clientv3.OpPut(name, value, clientv3.WithLease(s.lease), clientv3.WithPrevKV())
	}
	put := clientv3.OpPut(name, value, clientv3.WithLease(s.lease))
	switch {
	case triesMutex(w.Claim):
		empty := clientv3.Compare(clientv3.CreateRevision(s.dir(w.Key)), "=", 0).WithPrefix()
		return clientv3.OpTxn([]clientv3.Cmp{empty}, []clientv3.Op{put}, nil)
	case w.Candidate || w.Member: // a second put could undo a SetValue
		absent := clientv3.Compare(clientv3.CreateRevision(name), "=", 0)
		return clientv3.OpTxn([]clientv3.Cmp{absent}, []clientv3.Op{put}, nil)
	}
	return put
}

func (s *session) write(ctx context.Context, w write) (written, error) {
	slot := s.slots.begin(w.Claim, !w.remove)
	if slot == nil {
		return written{}, nil
	}
	w.label = slot.label
	result, err := s.writes.Do(ctx, w)
	if backend.IsPermanent(err) { // another write in the batch may be why
		var alone []backendkit.Result[written]
		if alone, err = s.commit(ctx, []write{w}); err == nil {
			result, err = alone[0].Value, alone[0].Err
		}
	}
	// The write that fills etcd takes effect, though it is reported as refused.
	if backend.IsPermanent(err) && !errors.Is(err, rpctypes.ErrNoSpace) {
		s.doubts.Resolve(w.ID) // reading a forbidden key would fail every renewal
	} else if err != nil && !w.remove {
		s.doubts.Add(w.ID)
	}
	s.slots.end(slot, result.Seq == 0, err)
	return result, err
}

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	w, err := s.write(ctx, write{Claim: c})
	if err != nil {
		return 0, false, err
	}
	if w.Seq == 0 && !triesMutex(c) { // it left before the second read
		return 0, false, backend.ErrGone
	}
	if !w.Granted && !c.Try {
		s.waiting.Put(c.ID, w)
	}
	// An etcd condition cannot add up weights, so a shared try has to join the queue.
	p, err := backendkit.FinishEnqueue(c, w.Place, func() error { return s.Remove(ctx, c.Ref) })
	return p.Seq, p.Granted, err
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	s.waiting.Take(r.ID)
	w, err := s.write(ctx, write{Claim: backend.Claim{Ref: r}, remove: true})
	if err == nil && !w.removed {
		return backend.ErrGone
	}
	return err
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	q, err := s.read(ctx, key)
	if err != nil {
		return err
	}
	for i, kv := range q.kvs {
		if q.entries[i].Seq == seq {
			resp, err := s.client.Txn(ctx).If(unchanged(kv)).Then(clientv3.OpDelete(string(kv.Key))).Commit()
			if err != nil || resp.Succeeded {
				return classify(err)
			}
		}
	}
	return backend.ErrGone
}
