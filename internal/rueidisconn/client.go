// Package rueidisconn makes a rueidis client into a [redisstore.Client], and
// connects to the servers that a URL names.
package rueidisconn

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A Client implements [redisstore.Client].
type Client struct {
	client  rueidis.Client
	cluster bool
	shards  redisstore.Shards
	tasks   tasks.Group // goroutines that are in a call on client

	// OneConnection says that client sends every request on the same connection.
	// [Dial] sets it. A caller's client may have several, and does not say.
	OneConnection bool

	// These are set only if Dial made client.
	hangUp  func() // closes it
	redial  func() // makes it reconnect, if it is for one server
	sockets *redisstore.Sockets
	first   *dialer // for the URL's host

	inFlight atomic.Int64 // calls under way
	answered atomic.Int64 // when the last call that got a reply was made, as time since start
	inline   inlineCall
}

// New returns a Client whose Close leaves client open.
func New(client rueidis.Client) *Client {
	return &Client{client: client, cluster: client.Mode() == rueidis.ClientModeCluster}
}

// Cluster implements [redisstore.Client].
func (c *Client) Cluster() bool { return c.cluster }

var start = time.Now()

// Do sends a command, and returns when ctx ends. rueidis ignores ctx while its
// pipeline is full or it is connecting, so Do normally sends from a new goroutine.
// It skips that cost if the only connection has just answered quickly and has plenty of room.
func (c *Client) Do(ctx context.Context, cmd redisstore.Command) (redisstore.Reply, error) {
	via, built := c.node(cmd.Server), c.build(cmd.Words, cmd.Key)
	if c.OneConnection && c.inFlight.Load() < 128 && time.Since(start)-time.Duration(c.answered.Load()) < 5*time.Millisecond {
		r := c.sendInline(ctx, via, built)
		return r.Value, r.Err
	}
	done := make(chan redisstore.Result, 1)
	c.tasks.Go(func() { done <- c.send(ctx, via, built) })
	return backendkit.Await(ctx, done)
}

func (c *Client) send(ctx context.Context, via rueidis.Client, cmd rueidis.Completed) redisstore.Result {
	sent := time.Since(start)
	c.inFlight.Add(1)
	r := c.result(via.Do(ctx, cmd))
	c.inFlight.Add(-1)
	if r.Err != nil {
		c.answered.Store(0)
	} else {
		c.answered.Store(int64(sent))
	}
	return r
}

// DoAll implements [redisstore.Client].
func (c *Client) DoAll(ctx context.Context, cmds []redisstore.Command) []redisstore.Result {
	built := make(rueidis.Commands, len(cmds))
	for i, cmd := range cmds {
		built[i] = c.build(cmd.Words, cmd.Key)
	}
	return c.results(c.client.DoMulti(ctx, built...))
}

// DoAlone implements [redisstore.Client].
func (c *Client) DoAlone(ctx context.Context, server, key string, cmds []redisstore.Command) []redisstore.Result {
	built, last := make(rueidis.Commands, len(cmds)), len(cmds)-1
	for i, cmd := range cmds[:last] {
		built[i] = c.build(cmd.Words, key) // rueidis allows a dedicated connection only one slot
	}
	built[last] = c.client.B().Arbitrary(cmds[last].Words...).Blocking()
	conn, release := c.node(server).Dedicate()
	defer release()
	results := c.results(conn.DoMulti(ctx, built...))
	for _, r := range results {
		if via, moved := redisstore.Redirect(r.Err); moved && !via.Asking && c.cluster {
			c.shards.Refresh(context.Background(), &c.tasks, c)
		}
	}
	return results
}

// Primaries implements [redisstore.Client].
func (c *Client) Primaries(ctx context.Context) ([]string, error) {
	reply, err := c.Do(ctx, redisstore.ClusterSlots)
	if err == nil {
		err = c.shards.Learn(reply)
	}
	if err != nil {
		return nil, err
	}
	nodes := c.client.Nodes()
	primaries, _ := c.shards.Servers()
	if slices.ContainsFunc(primaries, func(addr string) bool { return nodes[addr] == nil }) {
		return slices.Collect(maps.Keys(nodes)), nil // rueidis knows one by another name: ask them all
	}
	return primaries, nil
}

// ShardOf implements [redisstore.Client].
func (c *Client) ShardOf(key string) string { return c.shards.Of(key) }

// node returns the client for one server of a cluster, or else the whole client.
func (c *Client) node(server string) rueidis.Client {
	if server != "" {
		if node := c.client.Nodes()[server]; node != nil {
			return node
		}
	}
	return c.client
}

func (c *Client) build(words []string, key string) rueidis.Completed {
	cmd := c.client.B().Arbitrary(words...).Build()
	if c.cluster && key != "" {
		return cmd.SetSlot(key)
	}
	return cmd
}

func (c *Client) results(all []rueidis.RedisResult) []redisstore.Result {
	results := make([]redisstore.Result, len(all))
	for i, r := range all {
		results[i] = c.result(r)
	}
	return results
}

// result translates r. It reconnects if the server has become a replica, because
// after a failover the same name leads to the new primary.
func (c *Client) result(r rueidis.RedisResult) redisstore.Result {
	message, err := r.ToMessage()
	if err == nil || rueidis.IsRedisNil(err) {
		return redisstore.Result{Value: reply(&message)}
	}
	if err = translate(err); c.redial != nil && redisstore.Demoted(err) {
		c.redial()
	}
	return redisstore.Result{Err: err}
}

func translate(err error) error {
	if refusal, ok := errors.AsType[*rueidis.RedisError](err); ok {
		return redisstore.Refusal{Err: refusal}
	}
	return err
}

func reply(m *rueidis.RedisMessage) (r redisstore.Reply) {
	switch {
	case m.IsInt64():
		r.Int, _ = m.ToInt64()
		r.IsInt = true
	case m.IsArray():
		items, _ := m.ToArray()
		r.Items = make([]redisstore.Reply, len(items))
		for i := range items {
			r.Items[i] = reply(&items[i])
		}
	case m.IsMap():
		pairs, _ := m.ToMap()
		for name, value := range pairs {
			r.Items = append(r.Items, redisstore.Reply{Text: name}, reply(&value))
		}
	default:
		r.Text, _ = m.ToString()
	}
	return r
}
