package goredis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/nilcheck"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// An origin is what the caller's client says about the way to its servers. It gives
// each session a client of its own, because nothing but a session is sure to be closed.
type origin struct {
	single  *redis.Options        // for one server, or for Sentinel
	cluster *redis.ClusterOptions // or else for a cluster
	voter   bool                  // the server is one of a Redlock's, and so may be down
	checked atomic.Bool           // the server has been seen to be a primary
}

// describe reads a client's options. It goes by the method, so that a type which
// embeds a client works too.
func describe(client redis.UniversalClient) (*origin, error) {
	if nilcheck.Is(client) {
		return nil, errors.New("goredis.New was given a nil client: pass the one that redis.NewClient or redis.NewUniversalClient returns")
	}
	switch client := client.(type) {
	case interface{ Options() *redis.Options }:
		return &origin{single: client.Options()}, nil
	case interface{ Options() *redis.ClusterOptions }:
		if client.Options().ClusterSlots != nil {
			return nil, errors.New("the cluster client has its own ClusterSlots, so its servers cannot tell when two clients disagree about a key: " +
				"for Sentinel, pass a client from redis.NewFailoverClient")
		}
		return &origin{cluster: client.Options()}, nil
	case interface{ Options() *redis.RingOptions }:
		return nil, errors.New("each client of a Ring moves keys by itself when a shard seems down, so two clients could hold one lock: " +
			"pass a client for one of its servers, or use NewRedlock")
	}
	return nil, fmt.Errorf("a %T does not show its options: pass the *redis.Client or *redis.ClusterClient inside it", client)
}

// sentinel reports whether the client's Dialer asks Sentinel for the primary. go-redis
// marks such a client only by this address.
func (o *origin) sentinel() bool { return o.single != nil && o.single.Addr == "FailoverClient" }

// options returns those that the caller's client has for the server at addr.
func (o *origin) options(addr string) *redis.Options {
	c := o.cluster
	if c == nil {
		return o.single
	}
	// The caller's NewClient may change them, for example to translate the address.
	client := c.NewClient(private(&redis.Options{
		Addr: addr, ClientName: c.ClientName, Dialer: c.Dialer, DialTimeout: c.DialTimeout, TLSConfig: c.TLSConfig, OnConnect: c.OnConnect,
		Username: c.Username, Password: c.Password, AuthEmptyPassword: c.AuthEmptyPassword, CredentialsProvider: c.CredentialsProvider,
		CredentialsProviderContext: c.CredentialsProviderContext, StreamingCredentialsProvider: c.StreamingCredentialsProvider,
	}))
	defer client.Close()
	return client.Options()
}

// Connect implements [redisstore.Source].
func (o *origin) Connect(ctx context.Context, cfg backend.Config) (*redisstore.Conn, error) {
	conn := redisstore.New(newClient(o, cfg.Heard))
	if o.single != nil && !o.voter && !o.checked.Load() {
		if err := checkRole(ctx, conn); err != nil {
			conn.Close()
			return nil, err
		}
		o.checked.Store(true) // from now on, a replica is a passing state of a failover
	}
	return conn, nil
}

// Disconnect implements [redisstore.Source].
func (*origin) Disconnect(conn *redisstore.Conn) { conn.Close() }

// checkRole refuses a server that a client for one primary must not use. A replica
// that takes writes would grant locks that its primary knows nothing of.
func checkRole(ctx context.Context, conn *redisstore.Conn) error {
	reply, err := conn.Do(ctx, redisstore.Command{Words: []string{"HELLO", "2"}})
	if _, refused := errors.AsType[redisstore.Refusal](err); err != nil && !refused { // a proxy may not know HELLO
		return err
	}
	words := reply.Texts()
	field := func(name string) string {
		if i := slices.Index(words, name); 0 <= i && i < len(words)-1 {
			return words[i+1]
		}
		return ""
	}
	switch {
	case field("mode") == "cluster":
		return backend.Permanent(errors.New("the server is part of a cluster: pass a client from redis.NewClusterClient"))
	case field("mode") == "sentinel":
		return backend.Permanent(errors.New("the server is a sentinel: pass a client from redis.NewFailoverClient"))
	case field("role") == "replica":
		return backend.Permanent(errors.New("the client leads to a replica, and dsync needs the primary: check its address, and do not set ReplicaOnly"))
	}
	return nil
}
