package zookeeper

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// children returns the queue at path, which is empty if there is no such node.
func (s *session) children(path string) (listing, error) {
	names, _, err := s.conn.Children(path)
	return newListing(names), except(zk.ErrNoNode, err)
}

// latestChildren lists path as of the call or later. A follower may be behind, so
// a sync comes first. A server answers the requests of a connection in order, so
// the read can follow as soon as the sync is on its way.
func (s *session) latestChildren(path string) ([]string, error) {
	_, down := s.connection()
	sent, synced := s.nextSync(), make(chan error, 1)
	go func() {
		_, err := s.conn.Sync(s.root)
		synced <- err
	}()
	select {
	case <-sent:
	case err := <-synced:
		if err != nil {
			return nil, err
		}
		synced <- nil
	}
	names, _, err := s.conn.Children(path)
	if err := <-synced; err != nil {
		return nil, err
	}
	if closed(down) { // the two may have gone to different servers
		return nil, zk.ErrConnectionClosed
	}
	return names, err
}

// A listed claim is an entry with the path of its node.
type listed struct {
	backend.Entry
	path string
}

func (s *session) list(ctx context.Context, key string) ([]listed, error) {
	path, _ := s.queuePath(key)
	for {
		names, err := s.latestChildren(path)
		queue := inOrder(names)
		if err != nil || len(queue) == 0 {
			return nil, except(zk.ErrNoNode, err)
		}
		claims := make([]listed, len(queue))
		err = each(ctx, len(queue), func(i int) error {
			node := path + "/" + queue[i].name
			data, stat, err := s.conn.Get(node)
			if err == nil {
				e := backendkit.DecodeNode(string(data))
				e.Weight, e.Limit = queue[i].weight, queue[i].limit // grants are decided by the name
				e.Seq, e.Since = stat.Czxid, time.UnixMilli(stat.Ctime)
				claims[i] = listed{e, node}
			}
			return except(zk.ErrNoNode, err)
		})
		// If all these claims have left, list again. Others may have joined, so
		// the queue may never have been empty.
		claims = slices.DeleteFunc(claims, func(c listed) bool { return c.path == "" })
		if err != nil || len(claims) > 0 {
			return claims, err
		}
	}
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	claims, err := call(ctx, s.link, func() ([]listed, error) { return s.list(ctx, key) })
	if err != nil {
		return nil, err
	}
	entries := make([]backend.Entry, len(claims))
	for i, c := range claims {
		entries[i] = c.Entry
	}
	return entries, nil
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	return s.do(ctx, func() error {
		claims, err := s.list(ctx, key)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(claims, func(c listed) bool { return c.Seq == seq })
		if i < 0 {
			return backend.ErrGone
		}
		return orGone(s.conn.Delete(claims[i].path, anyVersion))
	})
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	return call(ctx, s.link, func() ([]string, error) {
		names, err := s.latestChildren(s.root)
		if except(zk.ErrNoNode, err) != nil {
			return nil, err
		}
		keys := slices.Collect(maps.Keys(s.config.Paths))
		for _, name := range names {
			if key, ok := backendkit.Unescape(name); ok {
				keys = append(keys, key)
			}
		}
		keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })

		// An empty queue keeps its node until the server deletes it.
		err = each(ctx, len(keys), func(i int) error {
			path, _ := s.queuePath(keys[i])
			exists, stat, err := s.conn.Exists(path)
			if !exists || err != nil || stat.NumChildren == 0 {
				keys[i] = ""
			}
			return err
		})
		return slices.DeleteFunc(keys, func(key string) bool { return key == "" }), err
	})
}
