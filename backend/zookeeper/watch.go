package zookeeper

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/internal/tasks"
)

// A subject is what a watch is on: a node, or its list of children.
type subject struct {
	path     string
	children bool
}

type watch struct {
	set   chan struct{} // closed when the server has answered
	err   error         // the answer
	fired chan struct{}
}

// watches are those that a link has set and that have not fired. A watch cannot
// be withdrawn, and the library keeps one for each call, so all who are or will
// be interested in a subject share one.
type watches struct {
	mu      sync.Mutex // guards pending
	pending map[subject]*watch
}

func (ws *watches) join(what subject) (w *watch, isNew bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.pending[what]; w != nil {
		return w, false
	}
	if ws.pending == nil {
		ws.pending = make(map[subject]*watch)
	}
	w = &watch{set: make(chan struct{}), fired: make(chan struct{})}
	ws.pending[what] = w
	return w, true
}

func (ws *watches) fire(what subject) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.pending[what]; w != nil {
		delete(ws.pending, what)
		close(w.fired)
	}
}

func (ws *watches) notice(e zk.Event) {
	if e.Type != zk.EventNodeChildrenChanged {
		ws.fire(subject{path: e.Path})
	}
	if e.Type != zk.EventNodeDataChanged {
		ws.fire(subject{path: e.Path, children: true})
	}
}

// watch makes sure of a watch on what, or fails with zk.ErrNoNode. wait blocks
// until what may have changed. That includes a broken connection: the library
// sets its watches again on the next, but can miss a change made in between.
func (l *link) watch(ctx context.Context, what subject) (wait func() error, err error) {
	_, down := l.connection()
	w, err := call(ctx, l, func() (*watch, error) {
		w, isNew := l.watches.join(what)
		if !isNew {
			<-w.set
			return w, w.err
		}
		defer close(w.set)
		if what.children {
			_, _, _, w.err = l.conn.ChildrenW(what.path)
		} else {
			// Not ExistsW, whose watch on a node that has left would stay for good.
			_, _, _, w.err = l.conn.GetW(what.path)
		}
		if w.err != nil {
			l.watches.fire(what)
		}
		return w, w.err
	})
	return func() error {
		select {
		case <-w.fired:
		case <-down:
		case <-ctx.Done():
		case <-l.life.Done():
			return context.Cause(l.life)
		}
		return ctx.Err()
	}, err
}

// vacancyPoll is how often Watch looks for a queue that has no node. A watch on
// a missing node might never fire and so never be freed, and one on the
// namespace would list every key whenever any is added.
const vacancyPoll = 200 * time.Millisecond

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	queue, _ := s.queuePath(key)
	for missing := false; ; {
		wait, err := s.watch(ctx, subject{path: queue, children: true})
		switch {
		case errors.Is(err, zk.ErrNoNode):
			if !missing {
				changed()
			}
			missing = true
			tasks.Sleep(ctx, vacancyPoll)
		case err != nil:
			return err
		default:
			missing = false
			changed()
			if err := wait(); err != nil {
				return err
			}
		}
	}
}
