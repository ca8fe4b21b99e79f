package zookeeper

import (
	"context"
	"errors"
	"path"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	return call(ctx, s.link, func() (string, error) {
		n, _ := s.nodes.get(r.ID)
		if n.path == "" {
			return "", backend.ErrGone
		}
		data, stat, err := s.conn.Get(n.path)
		if err != nil {
			return "", orGone(err)
		}
		return backendkit.StampNode(int64(stat.Version), string(data)), nil
	})
}

// SetValue implements [backend.Editor].
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	content, version, err := backendkit.EditNode(c, s.owner, stamp)
	if err != nil {
		return err
	}
	return s.do(ctx, func() error {
		n, _ := s.nodes.get(c.ID)
		if n.path == "" {
			return backend.ErrGone
		}
		// Observers watch the queue's children, which a change of data does not trigger. So
		// the same transaction adds a child and deletes it. No reader sees that child.
		signal := path.Dir(n.path) + "/dsync-edit"
		_, err := s.conn.Multi(
			&zk.SetDataRequest{Path: n.path, Data: []byte(content), Version: int32(version)},
			&zk.CreateRequest{Path: signal, Acl: s.acl, Flags: zk.FlagEphemeral},
			&zk.DeleteRequest{Path: signal, Version: anyVersion},
		)
		if errors.Is(err, zk.ErrBadVersion) {
			return backend.ErrConflict
		}
		return orGone(err)
	})
}
