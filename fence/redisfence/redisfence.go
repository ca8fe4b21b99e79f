// Package redisfence fences writes to Redis and Valkey. Package fence explains
// fencing.
//
// A resource's name is the Redis key that holds its fence. On a cluster, give it
// the hash tag of the data, as in "{stock}:fence" and "{stock}:count". A failover
// that loses recent writes can lose a recent fence with them.
package redisfence

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencing"
)

var raise = rueidis.NewLuaScript(fencing.RaiseInRedis)

// A Fence keeps fences in Redis, and implements fence.Fence. It is safe for
// concurrent use.
type Fence struct{ client rueidis.Client }

// New returns the Fence on client, which must not send reads to replicas.
func New(client rueidis.Client) *Fence { return &Fence{client} }

// Raise raises the resource's fence to t, or returns [dsync.ErrStaleToken]. Call
// it before reading.
func (f *Fence) Raise(ctx context.Context, resource string, t dsync.Token) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	return admit(resource, t, raise.Exec(ctx, f.client, []string{resource}, []string{t.String()}))
}

// Check returns [dsync.ErrStaleToken] if t is below the resource's fence.
func (f *Fence) Check(ctx context.Context, resource string, t dsync.Token) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	return admit(resource, t, f.client.Do(ctx, f.client.B().Get().Key(resource).Build()))
}

// Do raises the resource's fence to t, and runs cmds in a transaction that takes
// effect only if t is still current. Otherwise it returns [dsync.ErrStaleToken].
//
// It returns each command's reply, and the errors among them. As always in
// Redis, a command that fails does not undo the others.
func (f *Fence) Do(ctx context.Context, resource string, t dsync.Token, cmds ...rueidis.Completed) ([]rueidis.RedisMessage, error) {
	watch := f.client.B().Watch().Key(resource).Build()
	if f.client.Mode() == rueidis.ClientModeCluster && slices.ContainsFunc(cmds, func(c rueidis.Completed) bool { return c.Slot() != watch.Slot() }) {
		return nil, fmt.Errorf("%w: resource %q: on a cluster, every command needs a key with the fence's hash tag", dsync.ErrInvalid, resource)
	}
	if err := f.Raise(ctx, resource, t); err != nil {
		return nil, err
	}

	conn, release := f.client.Dedicate()
	defer release()
	watched := conn.DoMulti(ctx, watch, conn.B().Get().Key(resource).Build())
	if err := errors.Join(fencing.Failed(resource, watched[0].Error()), admit(resource, t, watched[1])); err != nil {
		conn.Close() // its next user must not inherit the watch
		return nil, err
	}
	results := conn.DoMulti(ctx, slices.Concat([]rueidis.Completed{conn.B().Multi().Build()}, cmds, []rueidis.Completed{conn.B().Exec().Build()})...)
	replies, err := results[len(results)-1].ToArray()
	if rueidis.IsRedisNil(err) {
		return nil, fencing.Overtaken(resource, t)
	}
	for _, reply := range replies {
		if !reply.IsNil() {
			err = errors.Join(err, reply.Error())
		}
	}
	return replies, fencing.Failed(resource, err)
}

func admit(resource string, t dsync.Token, fence rueidis.RedisResult) error {
	stored, err := fence.ToString()
	switch {
	case rueidis.IsRedisNil(err):
		return nil
	case err != nil:
		return fencing.Failed(resource, err)
	}
	return fencing.AdmitText(resource, t, stored)
}
