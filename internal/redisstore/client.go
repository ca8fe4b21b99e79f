package redisstore

import (
	"context"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/internal/backendkit"
)

// A Client sends commands through one of the Redis libraries. It reports a
// server's error as a [Refusal], and makes new connections when they are needed.
type Client interface {
	// Cluster reports whether the keys are spread over the servers of a cluster.
	Cluster() bool

	// Do sends a command, and follows a cluster's redirections. It returns when
	// ctx ends.
	Do(ctx context.Context, cmd Command) (Reply, error)

	// DoAll is Do for a pipeline. It may ignore ctx while it connects.
	DoAll(ctx context.Context, cmds []Command) []Result

	// DoAlone sends a pipeline that ends in WAIT, on a connection that nothing else
	// uses meanwhile. It goes to server, or if that is empty to the server that has
	// key. DoAlone follows no redirection, and may ignore ctx while it connects.
	DoAlone(ctx context.Context, server, key string, cmds []Command) []Result

	// Primaries asks a cluster for the addresses of the servers that take writes.
	Primaries(ctx context.Context) ([]string, error)

	// ShardOf returns a name that is the same for keys on the same server. It may
	// be out of date, and is empty until Primaries has been called.
	ShardOf(key string) string

	// Subscribe keeps a subscription until ctx ends.
	Subscribe(ctx context.Context, s Subscription)

	// Check replaces the connections that have owed a reply for longer than
	// silence, or that no longer lead to a primary, as far as the client can tell.
	// It does not block.
	Check(silence time.Duration)

	// Explain returns the cause of err if the client can find one, and otherwise err.
	Explain(ctx context.Context, err error) error

	// Close closes the connections, which ends the calls that are under way.
	Close()
}

// A Command is a request to Redis.
type Command struct {
	Words  []string
	Key    string // decides which server of a cluster gets the command; empty for any
	Server string // if set, the address of the cluster's server that gets it instead
}

// A Reply is a number, a string or an array. A map is the array of its keys and
// values, and nil is the empty string.
type Reply struct {
	IsInt bool
	Int   int64
	Text  string
	Items []Reply
}

// A Result is the outcome of one command in a pipeline.
type Result = backendkit.Result[Reply]

// number reads a number that may have been sent as a string.
func (r Reply) number() (int64, error) {
	if r.IsInt {
		return r.Int, nil
	}
	return strconv.ParseInt(r.Text, 10, 64)
}

// Texts returns the strings of an array.
func (r Reply) Texts() []string {
	texts := make([]string, len(r.Items))
	for i, item := range r.Items {
		texts[i] = item.Text
	}
	return texts
}
