package etcd

import (
	"cmp"
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) takeBlocker(id uint64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.blockers, id)
	return s.blockers[id]
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	s.anchor()
	p := place{blocker: s.takeBlocker(c.ID)}
	for !p.granted {
		var err error
		if p, err = s.waitBehind(ctx, c, p.blocker); err != nil {
			return 0, err
		}
	}
	return p.seq, nil
}

// waitBehind waits until c is granted or has another blocker. It watches from
// now and then reads, because a watch from a past revision is served by a loop
// that runs only every 100 ms.
func (s *session) waitBehind(ctx context.Context, c backend.Claim, blocker string) (place, error) {
	watching, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer stop()
	opts := []clientv3.OpOption{clientv3.WithFilterPut()}
	if blocker == "" {
		opts = append(opts, clientv3.WithPrefix())
	}
	// A watch on a server that has hung says nothing, and may not even start.
	backstop := max(s.cfg.TTL/4, time.Second)
	stuck := time.AfterFunc(backstop, stop)
	events := s.client.Watch(watching, cmp.Or(blocker, s.dir(c.Key)), opts...)
	stuck.Stop()

	for broken := error(nil); ; {
		// The read that grants also sees the claim itself, so an expired one never wins.
		q, err := s.read(ctx, c.Key)
		if err != nil {
			return place{}, err
		}
		p := s.locate(q, s.name(c.Ref))
		if p.seq == 0 {
			return p, backend.ErrGone
		}
		if p.granted || p.blocker != blocker {
			return p, nil
		}
		if broken != nil {
			return p, broken
		}
		select {
		case resp, ok := <-events:
			if !ok || resp.Err() != nil {
				broken = watchError(resp) // as after a compaction: the next call starts afresh
			}
		case <-time.After(backstop):
		case <-ctx.Done():
			return p, ctx.Err()
		}
	}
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
