// Package goredis is the dsync backend for Redis and Valkey, on a go-redis v9 client
// of your own. It runs the same scripts as package backend/redis, so programs that
// use either one share their locks, rates and jobs. What that package says about
// Redis holds here too.
//
// dsync takes the client's addresses, credentials, database, TLS settings, Dialer
// and OnConnect, and opens a few connections of its own with them. So the client's
// pool can be small or busy without costing a lease. Its retries, timeouts and
// reading from replicas do not apply to dsync's commands, and its hooks do not see
// them. The connections are closed with the dsync client.
package goredis

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// ErrNotReplicated reports that too few replicas acknowledged a write. It is the same
// error as in package backend/redis.
var ErrNotReplicated = redisstore.ErrNotReplicated

// A Backend keeps queues in Redis.
type Backend struct {
	store   redisstore.Store
	invalid error // why Open must fail
}

// An Option configures a [Backend].
type Option func(*Backend)

// WithReplicas makes grants, renewals, the marks of jobs and spent rates count only
// once n replicas have acknowledged them. A failover then loses none of them,
// provided that it promotes one of those replicas.
//
// That costs an acquire a second request. An acquire or a call on a rate fails with
// [ErrNotReplicated] if the replicas take more than a second. Renewals and marks
// are retried, and a lease is lost if the replicas stay away for most of its TTL.
func WithReplicas(n int) Option {
	return func(b *Backend) { b.store.Replicas = n }
}

// New returns a backend for the server, Sentinel group or Cluster that client is for.
// The caller owns the client, and must keep it open for as long as any dsync client
// uses the backend.
//
// [Backend.Open] fails with the reason if client is nil or cannot be safe: a
// [redis.Ring], a cluster client that has its own ClusterSlots, as those from
// [redis.NewFailoverClusterClient] have, or a client that leads to a replica.
func New(client redis.UniversalClient, opts ...Option) *Backend {
	from, err := describe(client)
	if err != nil {
		return &Backend{invalid: backend.Permanent(err)}
	}
	return backendkit.Configure(&Backend{store: redisstore.NewStore(from)}, opts)
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	if b.invalid != nil {
		return nil, b.invalid
	}
	return b.store.Open(ctx, cfg)
}

// Close implements [backend.Backend]. It leaves the go-redis client open.
func (b *Backend) Close() error { return nil }
