package goredis

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// This file finds a key's server. go-redis's own cluster client is of no use for that,
// because it sends a command again after a timeout, whatever its options say.

// hedge is how long a server may take to tell the shards before the next one is asked too.
const hedge = 250 * time.Millisecond

var (
	errNoSeeds = backend.Permanent(errors.New("the cluster client has no Addrs"))
	errNoShard = errors.New("no server of the cluster has the key's slot")
)

// route sends each command to its server, and follows redirections.
func (c *client) route(ctx context.Context, l lane, cmds []redisstore.Command) []redisstore.Result {
	if !c.Cluster() {
		return c.server("").send(ctx, l, cmds)
	}
	results, pending := make([]redisstore.Result, len(cmds)), make(map[redisstore.Route][]int)
	for i, cmd := range cmds {
		var via redisstore.Route
		if via.Server, results[i].Err = c.locate(ctx, cmd.Server, cmd.Key); results[i].Err == nil {
			pending[via] = append(pending[via], i)
		}
	}
	redisstore.Follow(pending, func(via redisstore.Route, places []int) {
		var own []redisstore.Command
		for _, place := range places {
			if via.Asking {
				own = append(own, redisstore.Asking)
			}
			own = append(own, cmds[place])
		}
		got, stride := c.server(c.resolve(via.Server)).send(ctx, l, own), len(own)/len(places)
		for i, place := range places {
			results[place] = got[(i+1)*stride-1]
			c.notice(results[place].Err)
		}
	}, func(place int) error { return results[place].Err })
	return results
}

// locate returns the address of server, or if that is empty of the server that has key.
func (c *client) locate(ctx context.Context, server, key string) (string, error) {
	if !c.Cluster() {
		return "", nil
	}
	if server == "" && c.guide.Load() == nil {
		if _, err := c.Primaries(ctx); err != nil {
			return "", err
		}
	}
	if server == "" {
		server = c.shards.Of(key)
	}
	if server == "" {
		c.refresh()
		return "", errNoShard
	}
	return c.resolve(server), nil
}

// resolve completes an address that a cluster gave. A server that does not know its own
// host gives none, or a loopback address, and means the host that it was reached on.
func (c *client) resolve(addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	if guide := c.guide.Load(); guide != nil {
		reached, _, _ := net.SplitHostPort(*guide)
		if host == "" || host == "?" || isLoopback(host) && !isLoopback(reached) {
			return net.JoinHostPort(reached, port)
		}
	}
	return addr
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// notice reads the shards again if err suggests that they have changed.
func (c *client) notice(err error) {
	if err == nil || !c.Cluster() || errors.Is(err, context.Canceled) {
		return
	}
	_, refused := errors.AsType[redisstore.Refusal](err)
	if via, redirected := redisstore.Redirect(err); !refused || redirected && !via.Asking || redisstore.RefusedWith(err, "CLUSTERDOWN") {
		c.refresh()
	}
}

func (c *client) refresh() {
	if c.life.Err() == nil {
		c.shards.Refresh(c.life, &c.life.Tasks, c)
	}
}

func (c *client) ShardOf(key string) string { return c.shards.Of(key) }

// Primaries takes the first usable answer from any server that it knows of.
func (c *client) Primaries(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		from string
		redisstore.Result
	}
	unasked, err := c.guides(), errNoSeeds
	answers := make(chan answer, len(unasked))
	for waiting := 0; waiting > 0 || len(unasked) > 0; {
		if len(unasked) > 0 {
			addr := unasked[0]
			unasked, waiting = unasked[1:], waiting+1
			c.life.Tasks.Go(func() {
				answers <- answer{addr, c.server(addr).send(ctx, pipelines, []redisstore.Command{redisstore.ClusterSlots})[0]}
			})
		}
		select {
		case a := <-answers:
			if waiting, err = waiting-1, a.Err; err == nil {
				err = c.shards.Learn(a.Value)
			}
			if err == nil {
				return c.follow(a.from), nil
			}
		case <-time.After(hedge):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, err
}

// guides returns the servers to ask for the shards. Those in use come first, in a
// random order, so that one which is cut off from the rest is not believed for long.
func (c *client) guides() (addrs []string) {
	primaries, replicas := c.shards.Servers()
	for _, group := range [][]string{primaries, replicas, slices.Clone(c.origin.cluster.Addrs)} {
		for _, i := range rand.Perm(len(group)) {
			if addr := c.resolve(group[i]); !slices.Contains(addrs, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// follow records which server has told the shards. It returns the primaries, and hangs
// up on the other servers.
func (c *client) follow(guide string) (primaries []string) {
	if c.guide.Swap(&guide) == nil { // no call waits for a later account
		c.heard()
	}
	primaries, _ = c.shards.Servers()
	c.each(func(addr string, s *server) {
		if !slices.ContainsFunc(primaries, func(primary string) bool { return c.resolve(primary) == addr }) {
			s.retire(nil)
		}
	})
	return primaries
}
