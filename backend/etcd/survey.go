package etcd

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A survey finds the places of the claims that join one queue in one transaction.
// The transaction reads as little of the queue as is likely to be enough:
//
//   - For claims with small limits, the tail. If that is not the whole queue, it is
//     long enough to keep them out.
//   - For claims of one class, a count of the class, and the claims outside it. If
//     all of those fit together, the new claims are granted.
//
// If that does not give every place, a second request reads the whole queue.
type survey struct {
	*session
	key     string
	joiners []joiner
	class   string // that all the joiners have, if any
	limit   int64  // the greatest of the joiners' limits
	whole   bool   // a joiner needs the head of the queue
}

// A joiner is a write that adds a claim.
type joiner struct {
	write
	name  string
	index int // in the transaction
}

func (v *survey) add(j joiner) {
	if len(v.joiners) == 0 {
		v.class = j.label.class
	} else if j.label.class != v.class {
		v.class = ""
	}
	v.joiners, v.limit = append(v.joiners, j), max(v.limit, j.Limit)
	// A refused try of a mutex adds no claim, and a tail cannot show that.
	v.whole = v.whole || j.Limit > backendkit.MaxBlockers || triesMutex(j.Claim)
}

// request returns the read, which must follow the puts.
func (v *survey) request() clientv3.Op {
	dir := v.dir(v.key)
	switch class := dir + v.class; {
	case v.class != "":
		return clientv3.OpTxn(nil, []clientv3.Op{
			clientv3.OpGet(class, clientv3.WithPrefix(), clientv3.WithCountOnly()),
			clientv3.OpGet(dir, clientv3.WithRange(class)),
			clientv3.OpGet(clientv3.GetPrefixRangeEnd(class), clientv3.WithRange(clientv3.GetPrefixRangeEnd(dir))),
		}, nil)
	case v.whole:
		return clientv3.OpGet(dir, withPrefix...)
	}
	tail := int64(len(v.joiners)) + watchCost*v.limit // all of a queue that is short enough to watch whole
	return clientv3.OpGet(dir, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend), clientv3.WithLimit(tail))
}

// report sets the joiners' results, and reports whether it could. answer is the part of
// txn that answers the request.
func (v *survey) report(txn *clientv3.TxnResponse, answer *pb.ResponseOp, results []backendkit.Result[written]) bool {
	rev := txn.Header.Revision
	if v.class == "" {
		q := newQueue(answer.GetResponseRange().Kvs, rev)
		q.headless = answer.GetResponseRange().More
		return v.place(q, results)
	}
	if !v.allAreNew(txn) || !v.allFit(answer.GetResponseTxn().Responses) {
		return false
	}
	for _, j := range v.joiners {
		results[j.index].Value.Place = backendkit.Place{Seq: rev<<tieBits | tie(j.label.number), Granted: true}
	}
	return true
}

// finishSurveys sets the joiners' results from their whole queues. It reads them all in
// one request, because every write of the batch waits for it.
func (s *session) finishSurveys(ctx context.Context, surveys []*survey, results []backendkit.Result[written]) {
	ops := make([]clientv3.Op, len(surveys))
	for i, v := range surveys {
		ops[i] = clientv3.OpGet(s.dir(v.key), withPrefix...)
	}
	resp, err := hedged(ctx, s.Backend, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).Then(ops...).Commit()
	})
	for i, v := range surveys {
		if err == nil {
			v.place(newQueue(resp.Responses[i].GetResponseRange().Kvs, resp.Header.Revision), results)
			continue
		}
		for _, j := range v.joiners {
			results[j.index] = backendkit.Result[written]{Err: err}
		}
	}
}

// place sets the joiners' results from q, and reports whether q showed them all.
func (v *survey) place(q *queue, results []backendkit.Result[written]) bool {
	for _, j := range v.joiners {
		p, known := v.locate(q, j.name)
		if !known {
			return false
		}
		results[j.index].Value = written{Place: p, queue: q}
	}
	return true
}

// allAreNew reports whether txn created the joiners' claims, and so gave them its revision.
func (v *survey) allAreNew(txn *clientv3.TxnResponse) bool {
	return !slices.ContainsFunc(v.joiners, func(j joiner) bool { return txn.Responses[j.index].GetResponsePut().PrevKv != nil })
}

// allFit reports whether every claim in the queue is granted, given the count of the
// class and the claims on either side of it.
func (v *survey) allFit(answers []*pb.ResponseOp) bool {
	c, count := v.joiners[0], answers[0].GetResponseRange().Count
	if count > c.Limit/c.Weight {
		return false
	}
	all := []backend.Entry{{Weight: count * c.Weight, Limit: c.Limit}}
	for _, side := range answers[1:] {
		for _, kv := range side.GetResponseRange().Kvs {
			all = append(all, backendkit.DecodeNode(string(kv.Value)))
		}
	}
	return backend.Granted(all) == len(all)
}
