package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

const anyVersion = -1

// A session is one ZooKeeper session. Its methods that take no context block
// on the client library, and so run inside [call].
type session struct {
	*link
	root  string   // the namespace's node
	acl   []zk.ACL // for the nodes that only dsync uses
	owner string
	ttl   time.Duration // asked for

	changes  backendkit.Batcher[change, []zk.MultiResponse]
	listings backendkit.Batcher[string, listing]

	nodes    ledger
	busy     backendkit.Table[uint64, chan struct{}] // by claim ID: closed when the work on its node ends
	expiries backendkit.Table[string, int64]         // by path: when each cell that the session wrote expires
	vacated  backendkit.Table[string, time.Time]     // by key: when a claim of the session last left its queue
	tallies  tallies
	sweeper  sweeper
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	root := b.config.Prefix + "/" + cfg.Namespace
	if err := checkPath(root); err != nil {
		return nil, backend.Permanent(err)
	}
	l, err := newLink(b, timeoutFor(cfg.TTL), cfg.Log)
	if err != nil {
		return nil, err
	}
	s := &session{link: l, root: root, acl: b.config.ownACL(), owner: cfg.Owner, ttl: cfg.TTL}
	s.tallies = tallies{byKey: make(map[string]tally), arrivals: make(map[position]arrival)}
	s.changes = backendkit.Batcher[change, []zk.MultiResponse]{Width: 2, Overdue: batchDelay, Size: maxChanges, Clash: clash, Run: s.commit, Life: l.life}
	s.listings = backendkit.Batcher[string, listing]{Width: 2, Overdue: batchDelay, Size: 256, Run: s.listOnce, Life: l.life}
	if err := s.do(ctx, s.enter); err != nil {
		s.Close()
		return nil, err
	}
	go l.beat(root)
	go b.endAbandoned(l)
	return s, nil
}

// enter authenticates, and creates the namespace's node if it is missing. That
// node is persistent, so that its ACL is always there to reject a wrong
// password.
func (s *session) enter() error {
	if s.config.User != "" {
		if err := s.conn.AddAuth("digest", []byte(s.config.User+":"+s.config.Password)); err != nil {
			return err
		}
	}
	err := s.withPath(s.root, s.acl, func() error {
		_, _, err := s.conn.Get(s.root) // checks the ACL, even if another client made the node
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", s.root, err)
	}
	return nil
}

// withPath runs request. If that fails because a node is missing, withPath
// creates the persistent node dir and any missing ancestors, and runs request
// again. It works upwards, because the ACL of an existing ancestor may refuse
// even an attempt to create it.
func (s *session) withPath(dir string, acl []zk.ACL, request func() error) error {
	if err := request(); !errors.Is(err, zk.ErrNoNode) || dir == "/" {
		return err
	}
	err := s.withPath(path.Dir(dir), acl, func() error {
		_, err := s.conn.Create(dir, nil, zk.FlagPersistent, acl)
		return except(zk.ErrNodeExists, err)
	})
	if err != nil {
		return err
	}
	return request()
}

// barrier makes a quorum commit a transaction that changes nothing. Success
// proves that the session is alive. A read cannot prove that, because a server
// that is cut off still answers reads. It also proves that later reads will see
// the effects of the session's earlier requests.
func (s *session) barrier() error {
	_, err := s.conn.Multi(&zk.CheckVersionRequest{Path: s.root, Version: anyVersion})
	return except(zk.ErrNoNode, err)
}

func (s *session) Revoke(ctx context.Context) error {
	// The server deletes whatever queues there is no time for.
	sweeping, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_ = s.do(sweeping, func() error {
		s.sweepQueues(sweeping, 0)
		return nil
	})
	return s.do(ctx, func() error {
		s.conn.Close()
		return nil
	})
}

func (s *session) Close() {
	s.life.End(errClosed)
	<-s.stopped
}
