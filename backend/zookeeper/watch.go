package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"reflect"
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

// fire wakes those who wait for a change to what.
func (l *link) fire(what subject) {
	if w := l.watches.Take(what); w != nil {
		close(w.fired)
	}
}

func (l *link) fireWatches(e zk.Event) {
	if e.Type != zk.EventNodeChildrenChanged {
		l.fire(subject{path: e.Path})
	}
	if e.Type != zk.EventNodeDataChanged {
		l.fire(subject{path: e.Path, children: true})
	}
}

// watch sets a watch on each subject, or joins one that is set. It fails with
// zk.ErrNoNode if a node is missing. wait blocks until any subject may have changed,
// which includes a broken connection. The library sets its watches again after
// it reconnects, but can miss a change made in between.
func (l *link) watch(ctx context.Context, subjects ...subject) (wait func() error, err error) {
	_, down := l.connection()
	fired, err := call(ctx, l, func() ([]<-chan struct{}, error) {
		fired := make([]<-chan struct{}, len(subjects))
		return fired, each(l.life, len(subjects), func(i int) (err error) {
			fired[i], err = l.setWatch(subjects[i])
			return err
		})
	})
	return func() error {
		awaitAny(append(fired, down, ctx.Done(), l.life.Done()))
		return cmp.Or(context.Cause(l.life), ctx.Err())
	}, err
}

// setWatch blocks until the server has a watch on what.
func (l *link) setWatch(what subject) (fired <-chan struct{}, _ error) {
	isNew := false
	w := l.watches.Update(what, func(w *watch, ok bool) (*watch, bool) {
		if isNew = !ok; isNew {
			w = &watch{set: make(chan struct{}), fired: make(chan struct{})}
		}
		return w, true
	})
	if !isNew {
		<-w.set
		return w.fired, w.err
	}
	defer close(w.set)
	l.watched.Store(true)
	if what.children {
		_, _, _, w.err = l.conn.ChildrenW(what.path)
	} else {
		// Not ExistsW, whose watch on a deleted node would never be freed.
		_, _, _, w.err = l.conn.GetW(what.path)
	}
	if w.err != nil {
		l.fire(what)
	}
	return w.fired, w.err
}

// awaitAny blocks until one of the events has happened.
func awaitAny(events []<-chan struct{}) {
	cases := make([]reflect.SelectCase, len(events))
	for i, event := range events {
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(event)}
	}
	reflect.Select(cases)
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
