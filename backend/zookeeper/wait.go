package zookeeper

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A waiter is one call of Wait.
type waiter struct {
	*session
	node     node
	blockers []string     // at the time that pending was set
	pending  func() error // waits for a watch on the queue that the last pause set
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	n, _ := s.nodes.get(c.ID)
	if n.path == "" {
		return 0, backend.ErrGone
	}
	w := waiter{session: s, node: n}
	return backendkit.Wait(ctx, backendkit.Place{Blockers: n.blockers}, w.pause, w.reread)
}

func (w *waiter) pause(ctx context.Context, p backendkit.Place) (err error) {
	wait := w.pending
	if w.pending = nil; wait != nil && slices.Equal(p.Blockers, w.blockers) {
		return wait()
	}
	if len(p.Blockers) > 0 {
		subjects := make([]subject, len(p.Blockers))
		for i, blocker := range p.Blockers {
			subjects[i].path = blocker
		}
		if wait, err = w.watch(ctx, subjects...); err == nil {
			return wait()
		}
	}
	// Watch the whole queue if there are too many blockers, or if one is a foreign
	// node that we may not read. The queue may have changed before the watch was
	// set, so read it before waiting.
	if len(p.Blockers) == 0 || errors.Is(err, zk.ErrNoAuth) {
		if wait, err = w.watch(ctx, subject{path: path.Dir(w.node.path), children: true}); err == nil {
			w.pending, w.blockers = wait, p.Blockers
		}
	}
	return except(zk.ErrNoNode, except(zk.ErrConnectionClosed, err))
}

// reread retries if the connection breaks, since the session survives that.
func (w *waiter) reread(ctx context.Context) (backendkit.Place, error) {
	s, n := w.session, w.node
	for {
		p, err := call(ctx, s.link, func() (backendkit.Place, error) {
			p, _, err := s.locate(n)
			return p, err
		})
		if !errors.Is(err, zk.ErrConnectionClosed) {
			return p, err
		}
	}
}
