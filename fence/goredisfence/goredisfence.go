// Package goredisfence fences writes to Redis and Valkey through go-redis v9. It keeps
// the same fences as package redisfence. Package fence explains fencing.
//
// A resource's name is the Redis key that holds its fence. On a cluster, give it
// the hash tag of the data, as in "{stock}:fence" and "{stock}:count". A failover
// that loses recent writes can lose a recent fence with them.
package goredisfence

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencing"
)

var raise = redis.NewScript(fencing.RaiseInRedis)

// A Fence keeps fences in Redis, and implements fence.Fence. It is safe for
// concurrent use.
type Fence struct{ client redis.UniversalClient }

// New returns the Fence on client, which must lead to the primary. A cluster client may
// read from replicas, since the fence's own commands never go there. The methods of a
// Fence on a [redis.Ring] return [dsync.ErrInvalid].
func New(client redis.UniversalClient) *Fence { return &Fence{client} }

func (f *Fence) validate(resource string, t dsync.Token) error {
	if _, ring := f.client.(interface{ Options() *redis.RingOptions }); ring {
		return fmt.Errorf("%w: resource %q: a Ring moves keys when a shard seems down, which would lose the fence: pass a client for one server or a cluster",
			dsync.ErrInvalid, resource)
	}
	return fencing.Validate(resource, t)
}

// Raise raises the resource's fence to t, or returns [dsync.ErrStaleToken]. Call
// it before reading.
func (f *Fence) Raise(ctx context.Context, resource string, t dsync.Token) error {
	if err := f.validate(resource, t); err != nil {
		return err
	}
	stored, err := raise.Run(ctx, f.client, []string{resource}, t.String()).Text()
	return admit(resource, t, stored, err)
}

// Check returns [dsync.ErrStaleToken] if t is below the resource's fence.
func (f *Fence) Check(ctx context.Context, resource string, t dsync.Token) error {
	if err := f.validate(resource, t); err != nil {
		return err
	}
	tx := f.client.TxPipeline() // a transaction goes to the primary, and past any client-side cache
	fence := tx.Get(ctx, resource)
	_, err := tx.Exec(ctx)
	return admit(resource, t, fence.Val(), err)
}

// Do raises the resource's fence to t, and runs the commands that queue adds in a
// transaction that takes effect only if t is still current. Otherwise it returns
// [dsync.ErrStaleToken]. If queue returns an error, nothing is run. Do sends the
// transaction itself, so Exec fails inside queue.
//
// Do returns the commands, as [redis.Client.TxPipelined] does, and the errors among
// them other than [redis.Nil]. As always in Redis, a command that fails does not undo
// the others. The transaction is sent at most once, whatever the client's retries.
func (f *Fence) Do(ctx context.Context, resource string, t dsync.Token, queue func(redis.Pipeliner) error) (cmds []redis.Cmder, _ error) {
	if err := f.Raise(ctx, resource, t); err != nil {
		return nil, err
	}
	var outcome error // kept from Watch, which on a cluster may run the function again after an error
	err := f.client.Watch(ctx, func(tx *redis.Tx) error {
		cmds, outcome = transact(ctx, tx, resource, t, queue)
		return nil
	}, resource)
	if err != nil {
		return nil, fencing.Failed(resource, err)
	}
	return cmds, outcome
}

// transact does the work of Do on a connection that watches the fence.
func transact(ctx context.Context, tx *redis.Tx, resource string, t dsync.Token, queue func(redis.Pipeliner) error) ([]redis.Cmder, error) {
	stored, err := tx.Get(ctx, resource).Result()
	if err := admit(resource, t, stored, err); err != nil {
		return nil, err
	}
	pipe := tx.TxPipeline()
	if err := queue(unsendable{pipe}); err != nil {
		return nil, err
	}
	cmds, err := pipe.Exec(ctx)
	if errors.Is(err, redis.TxFailedErr) {
		return nil, fencing.Overtaken(resource, t)
	}
	if errors.Is(err, redis.Nil) { // Exec reports only the first error
		err = nil
		for _, cmd := range cmds {
			if !errors.Is(cmd.Err(), redis.Nil) {
				err = errors.Join(err, cmd.Err())
			}
		}
	}
	return cmds, fencing.Failed(resource, err)
}

// unsendable keeps the caller from sending a part of the transaction. That would end
// the watch, and leave the rest unfenced.
type unsendable struct{ redis.Pipeliner }

func (unsendable) Exec(context.Context) ([]redis.Cmder, error) {
	return nil, fmt.Errorf("%w: only add commands to a fenced transaction, and leave Exec to Do", dsync.ErrInvalid)
}

func admit(resource string, t dsync.Token, stored string, err error) error {
	switch {
	case errors.Is(err, redis.Nil):
		return nil
	case err != nil:
		return fencing.Failed(resource, err)
	}
	return fencing.AdmitText(resource, t, stored)
}
