// Package etcd is the dsync backend for etcd 3.4 and later. Importing it
// registers URLs of this form, in which only one host is required:
//
//	etcd://user:password@host1:2379,host2:2379/prefix?cacert=ca.pem&cert=c.pem&key=k.pem
//
// Hosts may be written as for etcdctl, as in etcd://https://host1:2379. That, or
// the option tls=true, turns on TLS with the system's roots. The option
// path.KEY=PATH does the same as [WithPath].
//
// A client has one etcd lease. Each of its claims is one etcd key under
// <namespace>/<key>/, with the key percent-encoded. concurrency.Mutex and etcdctl
// use the same layout, and their entries count as exclusive claims. So a dsync
// Mutex on "orders" and this command exclude each other:
//
//	etcdctl lock dsync/orders
//
// All of dsync's guarantees hold as long as the cluster keeps what it committed,
// and runs at least 3.4.31 or 3.5.13. Older servers can revoke a renewed lease.
// When you restore a snapshot, use --bump-revision and --mark-compacted.
// Otherwise fencing tokens go backwards.
package etcd

import (
	"context"
	"errors"
	"math"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A Backend keeps queues in etcd.
type Backend struct {
	client *clientv3.Client
	owned  bool
	prefix string
	paths  map[string]string // by key
	pace   *pace
}

// An Option configures a [Backend].
type Option func(*Backend)

// WithPrefix puts the namespaces below prefix, as <prefix>/<namespace>/<key>.
func WithPrefix(prefix string) Option {
	return func(b *Backend) { b.prefix = strings.TrimRight(prefix, "/") + "/" }
}

// WithPath keeps the queue of key at path, in every namespace. Use it to share a
// lock with programs that pass path to concurrency.NewMutex or etcdctl lock.
func WithPath(key, path string) Option {
	return func(b *Backend) { b.paths[key] = path }
}

// New returns a backend that uses client. The caller owns the client, and must
// keep it open for as long as any dsync client uses the backend. If client is
// nil, [Backend.Open] fails.
//
// The backend cannot change how client connects. Set its DialKeepAliveTime and
// DialKeepAliveTimeout, and give it every server's address, so that no lease is lost
// when one connection stops answering. With a password on etcd 3.4, use a URL instead:
// client cannot log in again once its token is stale.
func New(client *clientv3.Client, opts ...Option) *Backend {
	return backendkit.Configure(&Backend{client: client, paths: make(map[string]string), pace: new(pace)}, opts)
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	if b.client == nil {
		return nil, backend.Permanent(errors.New("etcd.New was given a nil client: pass the one that clientv3.New returns"))
	}
	b.pace.serve(cfg.TTL)
	s := &session{Backend: b, cfg: cfg, slots: slots{byID: make(map[uint64]*slot)}}
	// Any user may create a lease, so only a read tests the user's rights.
	_, err := b.get(ctx, s.root())
	if err != nil {
		return nil, err
	}
	s.lease, err = hedged(ctx, b, func(ctx context.Context) (clientv3.LeaseID, error) {
		lessor := clientv3.NewCtxClient(ctx)
		lessor.Lease = clientv3.NewLease(b.client) // the client's own would keep goroutines running
		defer lessor.Lease.Close()
		native, err := concurrency.NewSession(lessor, concurrency.WithContext(ctx), concurrency.WithTTL(int(math.Ceil(cfg.TTL.Seconds()))))
		if err != nil {
			return 0, err
		}
		// The Session's own keep-alives count from the reply and are checked
		// once a second, so it can report a loss after a successor is granted.
		// The engine sends timed keep-alives instead, and decides when to stop.
		native.Orphan()
		return native.Lease(), nil
	})
	if err != nil {
		return nil, err
	}
	s.life = backendkit.NewLife(clientv3.WithRequireLeader(context.Background()))
	s.watches.Store(s.newWatchStream())
	s.writes = backendkit.Batcher[write, written]{Width: 2, Size: maxBatch, Clash: clash, Run: s.commit, Life: s.life}
	return s, nil
}

// Close implements [backend.Backend].
func (b *Backend) Close() error {
	if !b.owned {
		return nil
	}
	return b.client.Close()
}
