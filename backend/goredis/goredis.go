// Package goredis is the dsync backend for Redis and Valkey, on a go-redis v9 client
// of your own. It runs the same scripts as package backend/redis, so programs that
// use either one share their locks, rates and jobs. What that package says about
// Redis holds here too.
//
// dsync takes the client's addresses, credentials, database, TLS settings, Dialer and
// OnConnect, and opens a few connections of its own with them. So no lease is lost
// because the client's pool is small or busy. Its retries, timeouts and reading from
// replicas do not apply to dsync's commands, and its hooks do not see them. The
// connections are closed with the dsync client.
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

// WithReplicas makes dsync wait for n replicas to acknowledge each grant, renewal,
// record of a job's run, and token spent from a rate. A failover then loses none of
// them, provided that it promotes one of those replicas.
//
// An acquire then takes two requests. An acquire or a call on a rate fails with
// [ErrNotReplicated] if the replicas take more than a second. Renewals and the records
// of jobs are retried, and a lease is lost if the replicas stay away for most of its
// TTL.
func WithReplicas(n int) Option {
	return func(b *Backend) { b.store.Replicas = n }
}

// New returns a backend for the server, Sentinel group or Cluster that client is for.
// The caller owns the client, and must keep it open for as long as any dsync client
// uses the backend.
//
// [Backend.Open] fails with the reason if client is nil or is not safe for locks.
// These are not safe: a [redis.Ring], a client that connects to a replica, and a
// cluster client that sets ClusterSlots, such as one from
// [redis.NewFailoverClusterClient].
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
