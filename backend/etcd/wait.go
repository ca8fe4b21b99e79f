package etcd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) takePlace(id uint64) place {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.places, id)
	return s.places[id]
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	s.anchor()
	p := s.takePlace(c.ID)
	for !p.granted {
		var err error
		if p, err = s.waitBehind(ctx, c, p); err != nil {
			return 0, err
		}
	}
	return p.seq, nil
}

// waitBehind waits until c is granted or has another blocker than it had at p. It
// watches from now and then reads, because a watch from a past revision is served
// by a loop that runs only every 100 ms.
func (s *session) waitBehind(ctx context.Context, c backend.Claim, p place) (place, error) {
	watching, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer stop()
	blocker, name := p.blocker, s.name(c.Ref)
	opts := []clientv3.OpOption{clientv3.WithFilterPut(), clientv3.WithCreatedNotify()}
	if blocker == "" {
		opts = append(opts, clientv3.WithPrefix())
	}
	// A watch on a server that has hung says nothing, and may not even start.
	backstop := max(s.cfg.TTL/4, time.Second)
	stuck := time.AfterFunc(backstop, stop)
	events := s.client.Watch(watching, cmp.Or(blocker, s.dir(c.Key)), opts...)
	created, watches := <-events
	stuck.Stop()

	q, broken := p.queue, error(nil)
	if !watches || !created.Created || q != nil && created.Header.Revision > q.rev {
		q = nil // something may have left before the watch began
	}
	for {
		// What grants also shows the claim itself, so an expired one never wins.
		if q == nil {
			var err error
			if q, err = s.read(ctx, c.Key); err != nil {
				return place{}, err
			}
		}
		switch p = s.locate(q, name); {
		case p.seq == 0:
			return p, backend.ErrGone
		case p.granted || p.blocker != blocker:
			return p, nil
		case broken != nil:
			return p, broken
		}
		select {
		case resp, ok := <-events:
			switch {
			case !ok || resp.Err() != nil:
				q, broken = nil, watchError(resp) // as after a compaction: the next call starts afresh
			case blocker == "":
				q = q.without(resp.Events) // a watch on the whole queue tells all that a read would
			default:
				q = nil
			}
		case <-time.After(backstop):
			if blocker == "" || !s.stillThere(ctx, q, name, blocker) {
				q = nil
			}
		case <-ctx.Done():
			return p, ctx.Err()
		}
	}
}

// stillThere reports whether the named claims of q are sure to be in the store.
// Were each waiter to read the whole queue instead, a long one would swamp it.
func (s *session) stillThere(ctx context.Context, q *queue, names ...string) bool {
	var same []clientv3.Cmp
	for _, kv := range q.kvs {
		if slices.Contains(names, string(kv.Key)) {
			same = append(same, clientv3.Compare(clientv3.CreateRevision(string(kv.Key)), "=", kv.CreateRevision))
		}
	}
	resp, err := hedged(ctx, s.Backend, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(same...).Commit()
	})
	return err == nil && resp.Succeeded
}

// without returns q less the claims whose deletion it has not seen yet.
func (q *queue) without(deletions []*clientv3.Event) *queue {
	return newQueue(slices.DeleteFunc(slices.Clone(q.kvs), func(kv *mvccpb.KeyValue) bool {
		return slices.ContainsFunc(deletions, func(e *clientv3.Event) bool { return e.Kv.ModRevision > q.rev && bytes.Equal(e.Kv.Key, kv.Key) })
	}), q.rev)
}

func watchError(resp clientv3.WatchResponse) error {
	return cmp.Or(classify(resp.Err()), errors.New("the watch ended"))
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer stop()
	var resp clientv3.WatchResponse
	for resp = range s.client.Watch(ctx, s.dir(key), clientv3.WithPrefix(), clientv3.WithCreatedNotify()) {
		changed()
	}
	return cmp.Or(ctx.Err(), watchError(resp))
}
