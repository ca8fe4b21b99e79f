package goredis

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// A client implements [redisstore.Client] for one session.
type client struct {
	origin *origin
	heard  func()
	life   *backendkit.Life

	shards redisstore.Shards
	guide  atomic.Pointer[string] // the address of the server that last told the shards

	mu      sync.Mutex         // guards servers
	servers map[string]*server // by address; without a cluster, the only one is under ""
}

func newClient(from *origin, heard func()) *client {
	if heard == nil {
		heard = func() {}
	}
	return &client{origin: from, heard: heard, life: backendkit.NewLife(context.Background()), servers: make(map[string]*server)}
}

func (c *client) Cluster() bool { return c.origin.cluster != nil }

// server returns the server at addr.
func (c *client) server(addr string) *server {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.servers[addr] == nil {
		c.servers[addr] = newServer(c, c.origin.options(addr))
	}
	return c.servers[addr]
}

// each calls f for the servers that have been used.
func (c *client) each(f func(addr string, s *server)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, s := range c.servers {
		f(addr, s)
	}
}

func (c *client) Do(ctx context.Context, cmd redisstore.Command) (redisstore.Reply, error) {
	r := c.route(ctx, calls, []redisstore.Command{cmd})[0]
	return r.Value, r.Err
}

func (c *client) DoAll(ctx context.Context, cmds []redisstore.Command) []redisstore.Result {
	return c.route(ctx, pipelines, cmds)
}

func (c *client) DoAlone(ctx context.Context, server, key string, cmds []redisstore.Command) []redisstore.Result {
	addr, err := c.locate(ctx, server, key)
	if err != nil {
		return failed(len(cmds), err)
	}
	results := c.server(addr).pipeline(ctx, cmds)
	for _, r := range results {
		c.notice(r.Err)
	}
	return results
}

func (c *client) Check(silence time.Duration) {
	c.each(func(_ string, s *server) { s.check(silence) })
	if c.Cluster() {
		c.refresh()
	}
}

func (c *client) Explain(_ context.Context, err error) error { return err }

func (c *client) Close() {
	c.life.End(nil) // this closes the sockets
	c.each(func(_ string, s *server) { s.retire(nil) })
	c.life.Close()
}

// failed returns n results that are all err.
func failed(n int, err error) []redisstore.Result {
	results := make([]redisstore.Result, n)
	for i := range results {
		results[i].Err = err
	}
	return results
}
