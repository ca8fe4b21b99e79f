package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	p, err := call(ctx, s.link, func() (backendkit.Place, error) {
		if err := s.lockClaim(ctx, c.ID); err != nil {
			return backendkit.Place{}, err
		}
		defer s.unlockClaim(c.ID)
		return s.enqueue(c)
	})
	return p.Seq, p.Granted, err
}

func (s *session) enqueue(c backend.Claim) (p backendkit.Place, err error) {
	n, err := s.find(c.ID)
	var parent *zk.Stat
	if errors.Is(err, backend.ErrGone) {
		n, parent, err = s.create(c)
	}
	if err != nil {
		return p, err
	}
	own := parseChild(path.Base(n.path))
	switch {
	case own.order == overflowed:
		if err := s.restartCounter(n); err != nil {
			return p, err
		}
		return s.enqueue(c)
	case parent != nil && parent.NumChildren == 1:
		s.tallies.restart(c.Key, parent, own, loadOf(own))
		return backendkit.Place{Seq: n.Seq, Granted: true}, nil
	}
	if fits := s.tallies.extend(c.Key, parent, own); fits {
		return backendkit.Place{Seq: n.Seq, Granted: true}, nil
	}
	p, queue, err := s.locate(n)
	if err != nil {
		return p, err
	}
	if p.Granted {
		s.tallies.restart(c.Key, parent, own, queue.load)
		return p, nil
	}
	n.blockers = p.Blockers
	s.nodes.put(n)
	return backendkit.FinishEnqueue(c, p, func() error { return s.delete(n) })
}

// restartCounter deletes a node that was created after its parent's counter
// overflowed. Only a new parent counts from zero again, and the old parent can
// be deleted only when it is empty.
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

// locate lists n's queue. A server that lags may show claims that have left. But
// if it shows n, it has seen every earlier claim, so a grant is never early.
func (s *session) locate(n node) (backendkit.Place, listing, error) {
	dir, name := path.Split(n.path)
	queue, err := s.listings.Do(s.life, dir[:len(dir)-1])
	if err != nil {
		return backendkit.Place{}, queue, err
	}
	p, found := queue.locate(dir, name)
	if !found {
		s.forget(n)
		return p, queue, backend.ErrGone
	}
	p.Seq = n.Seq
	return p, queue, nil
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	return s.do(ctx, func() error {
		if err := s.lockClaim(ctx, r.ID); err != nil {
			return err
		}
		defer s.unlockClaim(r.ID)
		n, err := s.find(r.ID)
		if err != nil {
			return err
		}
		return s.delete(n)
	})
}
