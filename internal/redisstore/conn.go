// Package redisstore keeps dsync's queues in Redis. It holds the Lua scripts and
// the protocol around them, which start at [Store].
//
// [Conn] is the layer below: it calls scripts and classifies errors. Redlock uses
// that layer too, with scripts of its own. Below that is a [Client], which rueidis
// and go-redis each fill. This package links neither of them.
package redisstore

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"io/fs"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A Conn is a client of one server, or of one replicated or sharded deployment.
type Conn struct {
	client  Client
	cluster bool
	publish string      // the command that scripts publish with
	Tasks   tasks.Group // goroutines that are in a call on client

	sharded  atomic.Bool // it has refused keys of several slots, as a proxy for a cluster does
	troubled atomic.Bool // the last EvalAll had no answer for some key
}

// New returns a Conn on client.
func New(client Client) *Conn {
	c := &Conn{client: client, publish: "PUBLISH"}
	if client.Cluster() {
		c.cluster, c.publish = true, "SPUBLISH"
	}
	return c
}

// Close closes the client, and waits for the goroutines that were calling it.
func (c *Conn) Close() {
	c.client.Close()
	c.Tasks.Close()
}

// A Source gives each session its Conn.
type Source interface {
	Connect(context.Context, backend.Config) (*Conn, error)
	Disconnect(*Conn) // called when the session is closed
}

// Connect makes c a [Source] whose sessions all share it.
func (c *Conn) Connect(context.Context, backend.Config) (*Conn, error) { return c, nil }

// Disconnect implements [Source].
func (*Conn) Disconnect(*Conn) {}

// Check has the client replace the connections that have owed a reply for a sixth
// of ttl. A session calls it before each attempt to renew. An attempt lasts longer
// than that, so the next one never meets the same dead connection.
func (c *Conn) Check(ttl time.Duration) { c.client.Check(max(ttl/6, leastSilence)) }

// Explain returns the cause of err if the client can find one, and otherwise err.
func (c *Conn) Explain(ctx context.Context, err error) error { return c.client.Explain(ctx, err) }

// A Script is Lua for the server. Its first argument is the command to publish with.
type Script struct{ text, sha string }

var include = regexp.MustCompile(`(?m)^ *-- include (\S+)\n`)

// Load reads lua/<name>.lua, with each line "-- include FILE" replaced by FILE.
func Load(files fs.FS, name string) Script {
	read := func(name string) string {
		text, err := fs.ReadFile(files, "lua/"+name)
		if err != nil {
			panic(err)
		}
		return string(text)
	}
	text := include.ReplaceAllStringFunc(read(name+".lua"), func(line string) string { return read(include.FindStringSubmatch(line)[1]) })
	sum := sha1.Sum([]byte(text))
	return Script{text, hex.EncodeToString(sum[:])}
}

// command calls a script: by its hash, or by its text for a server that has not
// cached it.
func (c *Conn) command(s Script, cached bool, keys, args []string) Command {
	verb, script := "EVAL", s.text
	if cached {
		verb, script = "EVALSHA", s.sha
	}
	words := append(make([]string, 0, 4+len(keys)+len(args)), verb, script, strconv.Itoa(len(keys)))
	return Command{Words: append(append(append(words, keys...), c.publish), args...), Key: keys[0]}
}

// Do sends a command, and returns when ctx ends.
func (c *Conn) Do(ctx context.Context, cmd Command) (Reply, error) {
	reply, err := c.client.Do(ctx, cmd)
	return reply, Classify(err)
}

// Eval calls a script on one key.
func (c *Conn) Eval(ctx context.Context, s Script, key string, args ...string) (Reply, error) {
	return c.evalKeys(ctx, s, []string{key}, args)
}

// evalKeys calls a script. On a cluster, its keys must share a slot.
func (c *Conn) evalKeys(ctx context.Context, s Script, keys, args []string) (Reply, error) {
	reply, err := c.Do(ctx, c.command(s, true, keys, args))
	if uncached(err) {
		reply, err = c.Do(ctx, c.command(s, false, keys, args))
	}
	return reply, err
}

// EvalInt calls a script that answers with a number.
func (c *Conn) EvalInt(ctx context.Context, s Script, key string, args ...string) (int64, error) {
	return integer(c.Eval(ctx, s, key, args...))
}

func integer(reply Reply, err error) (int64, error) {
	if err == nil && !reply.IsInt {
		err = errReply
	}
	return reply.Int, err
}
