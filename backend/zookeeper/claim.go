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
	if own.order == overflowed {
		if err := s.restartCounter(n); err != nil {
			return p, err
		}
		return s.enqueue(c)
	}
	if p, err = s.place(n, own, parent); err != nil || p.Granted {
		return p, err
	}
	n.blockers = p.Blockers
	s.nodes.put(n)
	return backendkit.FinishEnqueue(c, p, func() error { return s.delete(n) })
}

// place finds the place of a claim that has joined, without a listing if it can.
// parent is the state of the queue's node just after that, or nil if it is unknown.
func (s *session) place(n node, own child, parent *zk.Stat) (backendkit.Place, error) {
	granted := backendkit.Place{Seq: n.Seq, Granted: true}
	tallied := parent != nil && own.weight < own.limit
	if parent != nil && parent.NumChildren == 1 {
		if tallied {
			s.tallies.restart(n.Key, parent, own, load{own.weight, own.limit})
		}
		return granted, nil
	}
	if tallied {
		defer s.tallies.withdraw(n.Key, parent, own)
		if fits := s.tallies.add(n.Key, parent, own); fits {
			return granted, nil
		}
	}
	p, queue, err := s.locate(n)
	if tallied && p.Granted {
		s.tallies.restart(n.Key, parent, own, queue.load)
	}
	return p, err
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
