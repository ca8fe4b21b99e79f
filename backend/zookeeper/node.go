package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A node is the session's record of a claim's node. The record is made before
// the node is requested, and kept until the node is known to be gone. So the
// records cover every node that the session may have.
type node struct {
	backend.Ref
	path     string   // empty while it is in doubt whether the node exists
	size     int      // see pathBytes
	blockers []string // as Enqueue found them, which saves the first Wait a listing
}

// forget records that n is gone, or was never made.
func (s *session) forget(n node) {
	s.nodes.drop(n)
	s.vacated.Put(n.Key, time.Now())
}

// lockClaim waits until no other work on the claim's node is running. When a
// caller gives up, its work keeps running, and later work must not overtake it.
func (s *session) lockClaim(ctx context.Context, id uint64) error {
	for own := make(chan struct{}); ; {
		holder := s.busy.Add(id, own)
		if holder == own {
			return nil
		}
		if err := s.await(ctx, holder); err != nil {
			return err
		}
	}
}

func (s *session) unlockClaim(id uint64) { close(s.busy.Take(id)) }

// find returns a claim's node, or ErrGone. If the node is in doubt, find asks
// the server.
func (s *session) find(id uint64) (node, error) {
	n, ok := s.nodes.get(id)
	if !ok {
		return n, backend.ErrGone
	}
	if n.path != "" {
		return n, nil
	}
	// The failed request was sent on an earlier connection. Once the session has
	// reconnected, the servers accept nothing more from that connection. So after
	// a barrier, the request has either taken effect or never will.
	if err := s.barrier(); err != nil {
		return n, err
	}
	queue, pinned := s.queuePath(n.Key)
	names, stat, err := s.conn.Children(queue)
	if except(zk.ErrNoNode, err) != nil {
		return n, err
	}
	if err == nil && stat.Cversion == 0 && !pinned {
		// The server never deletes a container that has had no child.
		_ = s.conn.Delete(queue, anyVersion) // refused if it has one by now
	}
	stem := s.stem(id)
	for _, name := range names {
		if strings.HasPrefix(name, stem) {
			return s.adopt(n, queue+"/"+name)
		}
	}
	s.forget(n)
	return n, backend.ErrGone
}

// adopt completes the record of a node whose path has become known.
func (s *session) adopt(n node, path string) (node, error) {
	exists, stat, err := s.conn.Exists(path)
	if err != nil {
		return n, err
	}
	if !exists {
		s.forget(n)
		return n, backend.ErrGone
	}
	n.path, n.Seq = path, stat.Czxid
	s.nodes.put(n)
	return n, nil
}

// create makes c's node, and its queue's if need be. parent is the state of the
// queue's node just afterwards, or nil if the key is pinned.
func (s *session) create(c backend.Claim) (n node, parent *zk.Stat, err error) {
	queue, pinned := s.queuePath(c.Key)
	asked := queue + "/" + s.nodeName(c)
	n = node{Ref: backend.Ref{Key: c.Key, ID: c.ID}, size: pathBytes(asked)}
	if err := s.nodes.admit(n); err != nil {
		return n, nil, err
	}
	ops := []any{&zk.CreateRequest{
		Path: asked, Data: []byte(backendkit.EncodeNode(c, s.owner)),
		Acl: s.claimACL(pinned), Flags: zk.FlagEphemeralSequential,
	}}
	if !pinned {
		// Writing to the parent returns its Stat, with the zxid of this
		// transaction and the number of children: all that an uncontended
		// claim needs, in one request.
		ops = append(ops, &zk.SetDataRequest{Path: queue, Version: anyVersion})
	}

	var results []zk.MultiResponse
	if c.Limit == 1 {
		results, err = s.changes.Do(s.life, change{ops, queue})
	} else { // shared claims on one key cannot share a batch, but the server can pipeline them
		results, err = s.conn.Multi(ops...)
	}
	// An empty parent can be deleted at any moment, so retry.
	for tries := 0; errors.Is(err, zk.ErrNoNode) && tries < 4; tries++ {
		if err = s.makeQueue(queue, pinned); err == nil {
			results, err = s.conn.Multi(ops...)
		}
	}
	switch {
	case err != nil:
		if backend.IsPermanent(s.classify(err)) {
			s.forget(n) // refused, so there is no doubt
		}
		return n, nil, fmt.Errorf("%s: %w", queue, err)
	case pinned:
		n, err = s.adopt(n, results[0].String)
		return n, nil, err
	}
	n.path, n.Seq = results[0].String, results[1].Stat.Mzxid
	s.nodes.put(n)
	return n, results[1].Stat, nil
}

// makeQueue creates a queue's node. That takes a request of its own, because in
// a Multi the library creates a persistent node whatever the flags say.
func (s *session) makeQueue(queue string, pinned bool) error {
	acl, err := s.queueACL(queue, pinned)
	if err != nil {
		return err
	}
	return except(zk.ErrNodeExists, s.withPath(path.Dir(queue), acl, func() error {
		_, err := s.conn.CreateContainer(queue, nil, zk.FlagContainer, acl)
		return err
	}))
}

// delete removes n, and returns ErrGone if it was not there.
func (s *session) delete(n node) error {
	_, err := s.changes.Do(s.life, change{ops: []any{&zk.DeleteRequest{Path: n.path, Version: anyVersion}}})
	if except(zk.ErrNoNode, err) != nil {
		// The delete may yet take effect, so the node must not be granted
		// before find has settled that.
		s.nodes.put(node{Ref: backend.Ref{Key: n.Key, ID: n.ID}, size: n.size})
		return err
	}
	s.forget(n)
	return orGone(err)
}
