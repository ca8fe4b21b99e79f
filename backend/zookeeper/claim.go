package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
)

// A standing is where a claim is in its queue.
type standing struct {
	seq     int64
	granted bool
	blocker string // the path of a claim that must leave first, if there is one
}

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	st, err := call(ctx, s.link, func() (st standing, err error) {
		err = s.inTurn(ctx, c.ID, func() (err error) {
			st, err = s.enqueue(c)
			return err
		})
		return st, err
	})
	return st.seq, st.granted, err
}

func (s *session) enqueue(c backend.Claim) (standing, error) {
	n, err := s.find(c.ID)
	alone := false
	if errors.Is(err, backend.ErrGone) {
		n, alone, err = s.create(c)
	}
	switch {
	case err != nil:
		return standing{}, err
	case parseChild(path.Base(n.path)).place == overflowed:
		if err := s.restartCounter(n); err != nil {
			return standing{}, err
		}
		return s.enqueue(c)
	case alone:
		return standing{seq: n.Seq, granted: true}, nil
	}

	st, err := s.standing(n)
	if err != nil || st.granted {
		return st, err
	}
	if c.Try {
		_ = s.delete(n) // if it fails, Renew reports the node
		return standing{}, backend.ErrBusy
	}
	n.blocker = st.blocker
	s.remember(n)
	return st, nil
}

// restartCounter withdraws a node that came too late to be numbered. Only a new
// parent counts from zero again, and the old one can go only once it is empty.
func (s *session) restartCounter(n node) error {
	if err := except(backend.ErrGone, s.delete(n)); err != nil {
		return err
	}
	queue, pinned := s.queuePath(n.Key)
	if !pinned {
		if err := s.conn.Delete(queue, anyVersion); !errors.Is(err, zk.ErrNotEmpty) {
			return except(zk.ErrNoNode, err)
		}
	}
	return backend.Permanent(fmt.Errorf(
		"the sequence counter of %s has overflowed; let its queue empty and delete that node", queue))
}

// standing lists n's queue. A server that lags may show claims that have left,
// but if it shows n it has seen all that came before, so a grant is never early.
func (s *session) standing(n node) (standing, error) {
	dir, name := path.Split(n.path)
	read, err := s.listings.Do(s.life, dir[:len(dir)-1])
	if err = cmp.Or(err, read.err); err != nil {
		return standing{}, err
	}
	queue := read.queue
	i := slices.IndexFunc(queue, func(c child) bool { return c.name == name })
	if i < 0 {
		s.forget(n)
		return standing{}, backend.ErrGone
	}
	entries := make([]backend.Entry, i+1)
	for j := range entries {
		entries[j] = backend.Entry{Weight: queue[j].weight, Limit: queue[j].limit}
	}
	st := standing{seq: n.Seq, granted: backend.Granted(entries) > i}
	if j := backend.Blocker(entries, i); j >= 0 {
		st.blocker = dir + queue[j].name
	}
	return st, nil
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	n, _ := s.node(c.ID)
	if n.path == "" {
		return 0, backend.ErrGone
	}
	for st := (standing{blocker: n.blocker}); !st.granted; {
		var err error
		if st, err = s.advance(ctx, n, st); err != nil && !errors.Is(err, zk.ErrConnectionClosed) {
			return 0, err
		}
	}
	return n.Seq, nil
}

// advance waits until n may have got further than st, and looks again.
func (s *session) advance(ctx context.Context, n node, st standing) (standing, error) {
	look := func() (standing, error) {
		return call(ctx, s.link, func() (standing, error) { return s.standing(n) })
	}
	// With no single blocker, any claim ahead may admit n by leaving.
	what := subject{path: st.blocker}
	if st.blocker == "" {
		what = subject{path: path.Dir(n.path), children: true}
	}
	wait, err := s.watch(ctx, what)
	if errors.Is(err, zk.ErrNoAuth) && !what.children {
		// A foreign claim need not be readable, but its leaving shows in the queue.
		what = subject{path: path.Dir(n.path), children: true}
		wait, err = s.watch(ctx, what)
	}
	if errors.Is(err, zk.ErrNoNode) {
		return look()
	}
	if err != nil {
		return st, err
	}
	if what.children {
		// The queue may have changed before the watch was set.
		if now, err := look(); err != nil || now != st {
			return now, err
		}
	}
	if err := wait(); err != nil {
		return st, err
	}
	return look()
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	return s.do(ctx, func() error {
		return s.inTurn(ctx, r.ID, func() error {
			n, err := s.find(r.ID)
			if err != nil {
				return err
			}
			return s.delete(n)
		})
	})
}
