// Package redis is the dsync backend for Redis and Valkey, on rueidis.
//
// Importing it registers the URL schemes redis and rediss (TLS), and valkey and
// valkeys, which mean the same. The URLs have the form that [rueidis.ParseURL]
// reads:
//
//	redis://user:password@host:6379/0
//	redis://host1:6379?addr=host2:6379&addr=host3:6379        Cluster
//	redis://host1:26379?addr=host2:26379&master_set=mymaster  Sentinel
//
// Further options are cacert, cert and key, which name PEM files;
// sentinel_username and sentinel_password; and replicas, for [WithReplicas].
//
// An uncontended acquire is one request, and so is its release. A release grants the
// key to the next waiter and pushes the grant to it. Except on a cluster, concurrent
// calls share requests, and one request renews many leases. The number of connections
// does not depend on the number of keys. A call on a rate is one request, and calls
// that arrive together share it.
//
// Redis can lose a holder in a failover, an eviction, or a restart without
// persistence. The holder is told at its next renewal. Tokens keep rising even
// then, unless the new server's clock is behind the last token.
package redis

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/nilcheck"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/rueidisconn"
)

// ErrNotReplicated reports that too few replicas acknowledged a write. An acquire
// that returns it has given up its claim.
var ErrNotReplicated = redisstore.ErrNotReplicated

// A Backend keeps queues in Redis.
type Backend struct {
	store   redisstore.Store
	invalid error            // why Open must fail
	dialled *redisstore.Conn // set if a URL led to it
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

// New returns a backend that uses client. The caller owns the client, and must
// keep it open for as long as any dsync client uses the backend. If client is
// nil, [Backend.Open] fails.
func New(client rueidis.Client, opts ...Option) *Backend {
	if nilcheck.Is(client) {
		return &Backend{invalid: backend.Permanent(errors.New("redis.New was given a nil client: pass the one that rueidis.NewClient returns"))}
	}
	return backendkit.Configure(&Backend{store: redisstore.NewStore(redisstore.New(rueidisconn.New(client)))}, opts)
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	if b.invalid != nil {
		return nil, b.invalid
	}
	return b.store.Open(ctx, cfg)
}

// Close implements [backend.Backend].
func (b *Backend) Close() error {
	if b.dialled != nil {
		b.dialled.Close()
	}
	return nil
}

func init() {
	for _, scheme := range []string{"redis", "rediss", "valkey", "valkeys"} {
		backend.Register(scheme, open)
	}
}

func open(ctx context.Context, url string) (backend.Backend, error) {
	u, err := backendkit.ParseURL(url, "6379")
	if err != nil {
		return nil, err
	}
	if len(u.Hosts) > 1 {
		return nil, backendkit.BadURL("give further hosts as ?addr=host:port, or for independent servers use redlock://")
	}
	opt, err := rueidisconn.Options(u, u.Host, "addr", "master_set", "sentinel_username", "sentinel_password", "replicas")
	if err != nil {
		return nil, err
	}
	query := u.Query()
	opt.Sentinel.Username, opt.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	replicas, err := strconv.ParseUint(cmp.Or(query.Get("replicas"), "0"), 10, 8)
	if err != nil {
		return nil, backendkit.BadURL("replicas must be a number from 0 to 255")
	}
	client, err := rueidisconn.Dial(ctx, opt)
	if err != nil {
		return nil, err
	}
	conn := redisstore.New(client)
	b := &Backend{store: redisstore.NewStore(conn), dialled: conn}
	b.store.Replicas = int(replicas)
	return b, nil
}
