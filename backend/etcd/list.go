package etcd

import (
	"context"
	"net/url"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
)

var withPrefix = []clientv3.OpOption{clientv3.WithPrefix()}

func (s *session) read(ctx context.Context, key string) (*queue, error) {
	return s.readUpTo(ctx, key, 0)
}

// readUpTo reads the head of a queue, at least as far as the sequence number seq.
// If seq is 0, it reads the whole queue.
func (s *session) readUpTo(ctx context.Context, key string, seq int64) (*queue, error) {
	resp, err := s.get(ctx, s.dir(key), clientv3.WithPrefix(), clientv3.WithMaxCreateRev(seq>>tieBits))
	if err != nil {
		return nil, err
	}
	return newQueue(resp.Kvs, resp.Header.Revision), nil
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	q, err := s.read(ctx, key)
	if err != nil {
		return nil, err
	}
	if backend.WantsExpires(ctx) {
		s.addExpiries(ctx, q)
	}
	return q.entries, nil
}

func (s *session) Keys(ctx context.Context, prefix string) (keys []string, _ error) {
	roots := []string{s.root()}
	if strings.Trim(prefix, ".") != "" { // the keys "." and ".." are escaped differently
		roots[0] += url.PathEscape(prefix)
	}
	for key := range s.paths {
		roots = append(roots, s.dir(key))
	}
	for _, from := range roots {
		for end, more := clientv3.GetPrefixRangeEnd(from), true; more; {
			page, err := s.client.Get(ctx, from, clientv3.WithRange(end), clientv3.WithKeysOnly(), clientv3.WithLimit(10_000))
			if err != nil {
				return nil, classify(err)
			}
			for _, kv := range page.Kvs {
				if key, ok := s.key(string(kv.Key)); ok && strings.HasPrefix(key, prefix) {
					keys = append(keys, key)
				}
				from = string(kv.Key) + "\x00"
			}
			more = page.More
		}
	}
	return keys, nil
}
