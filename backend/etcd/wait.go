package etcd

import (
	"cmp"
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A waiter is one call of Wait.
type waiter struct {
	*session
	key, name string
	seq       int64  // of the claim; 0 until it is known
	queue     *queue // as last seen; nil if it must be read again

	watch    backendkit.Backstop[clientv3.WatchResponse]
	blockers []string           // the claims that are watched; none for the whole queue
	stop     context.CancelFunc // ends the watch
	broken   error              // why the watch ended by itself, as it does after a compaction
	slow     bool               // starting a watch for each blocker took too long
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	s.anchor()
	enqueued := s.waiting.Take(c.ID)
	w := waiter{session: s, key: c.Key, name: s.name(c.Ref), seq: enqueued.Seq, queue: enqueued.queue, stop: func() {}}
	defer func() { w.stop() }()
	return backendkit.Wait(ctx, enqueued.Place, w.pause, w.reread)
}

// patience is how long a waiter trusts a silent watch. A watch on a server that
// has hung says nothing, and may not even start.
func (w *waiter) patience() time.Duration { return max(w.cfg.TTL/4, time.Second) }

// watchCost is about how many events cost as much as starting and ending a watch.
const watchCost = 3

// startLimit is how long a waiter goes on starting watches. The client starts them one
// at a time for the whole session, at a round trip each, and the waiter sees no event meanwhile.
const startLimit = 500 * time.Millisecond

// toWatch returns the claims to watch one by one, or none to watch the whole queue.
// Near the head, the few events of the whole queue cost less than several watches.
func (w *waiter) toWatch(p backendkit.Place) []string {
	if n := len(p.Blockers); n > 1 && (w.slow || !w.queue.headless && w.index(w.queue, w.name) <= watchCost*n) {
		return nil
	}
	return p.Blockers
}

// startWatch watches from the current revision, and the caller reads afterwards.
// etcd serves a watch from a past revision only every 100 ms.
func (w *waiter) startWatch(ctx context.Context, blockers []string) {
	w.stop()
	watching, stop := context.WithCancel(ctx)
	names, opts := blockers, []clientv3.OpOption{clientv3.WithFilterPut()}
	if len(blockers) == 0 {
		names, opts = []string{w.dir(w.key)}, append(opts, withPrefix...)
	}
	began, hung := time.Now(), time.AfterFunc(w.patience(), stop)
	watches, gap := make([]clientv3.WatchChan, len(names)), false
	for i, name := range names {
		if i > 0 && time.Since(began) > startLimit {
			hung.Stop()
			w.stop, w.slow = stop, true
			w.startWatch(ctx, nil)
			return
		}
		var first clientv3.WatchResponse
		first, watches[i] = w.openWatch(watching, name, opts...)
		gap = gap || !first.Created || first.Header.Revision > w.queue.rev
	}
	hung.Stop()
	w.watch.Events, w.blockers, w.stop, w.broken = merge(watching, watches), blockers, stop, nil
	if gap { // a claim may have left before the watch began
		w.recheck(ctx)
	}
}

func (w *waiter) pause(ctx context.Context, p backendkit.Place) error {
	if w.queue == nil {
		return nil // only a read can tell what to watch
	}
	if blockers := w.toWatch(p); w.watch.Events == nil || !slices.Equal(blockers, w.blockers) {
		w.startWatch(ctx, blockers)
		return nil
	}
	if w.broken != nil {
		return w.broken // the engine calls Wait again, which starts a new watch
	}
	resp, poll, err := w.watch.Wait(ctx, w.patience())
	w.broken = cmp.Or(err, classify(resp.Err()))
	switch {
	case poll:
		w.recheck(ctx)
	case len(w.blockers) == 0 && w.broken == nil:
		w.queue = w.queue.without(resp.Events) // these events tell all that a read would
	default:
		w.queue = nil
	}
	return ctx.Err()
}

// recheck has the queue read again, unless the claim and its blockers are still there.
func (w *waiter) recheck(ctx context.Context) {
	if len(w.blockers) == 0 || !w.stillThere(ctx, w.queue, append(slices.Clip(w.blockers), w.name)...) {
		w.queue = nil
	}
}

// reread finds the claim itself in the same view of the queue that grants it, so
// an expired claim is never granted.
func (w *waiter) reread(ctx context.Context) (p backendkit.Place, err error) {
	known := false
	if w.queue != nil {
		p, known = w.locate(w.queue, w.name)
	}
	if !known {
		if w.queue, err = w.readUpTo(ctx, w.key, w.seq); err != nil {
			return p, err
		}
		p, _ = w.locate(w.queue, w.name)
	}
	if w.seq = p.Seq; p.Seq == 0 {
		return p, backend.ErrGone
	}
	return p, nil
}

// stillThere reports whether the named claims of q are sure to be in the store.
// If each waiter polled the whole queue instead, a long queue would overload etcd.
func (s *session) stillThere(ctx context.Context, q *queue, names ...string) bool {
	var same []clientv3.Cmp
	for _, kv := range q.kvs {
		if slices.Contains(names, string(kv.Key)) {
			same = append(same, unchanged(kv))
		}
	}
	resp, err := hedged(ctx, s.Backend, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(same...).Commit()
	})
	return err == nil && resp.Succeeded
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	resp, rest := s.openWatch(ctx, s.dir(key), withPrefix...)
	if resp.Created {
		changed()
	}
	for resp = range rest {
		changed()
	}
	return cmp.Or(ctx.Err(), classify(resp.Err()), backendkit.ErrWatchEnded)
}
