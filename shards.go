package dsync

import (
	"context"
	"fmt"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/shard"
)

// Shards spreads n shards of work, numbered from 0, over the workers that are alive.
// Each shard is an exclusive lease with a fencing token, so it never has two owners,
// even while the workers disagree about who is alive.
//
// Once things settle, every shard has an owner, and the workers' shares differ by at
// most one. A worker that joins takes its share from the others, and nothing else
// moves. When a worker leaves, only its own shards move.
//
// Shards must be made by [NewShards], and is safe for concurrent use.
type Shards struct {
	target
	n int
}

// NewShards returns the Shards for key. n is from 1 to 4,096. It does no I/O and there
// is nothing to close.
func NewShards(c *Client, key string, n int, opts ...Option) *Shards {
	s := &Shards{n: n}
	s.init(c, "shards", key, opts)
	return s
}

// Run makes the caller a worker until ctx ends. It calls f on a goroutine of its own
// for each shard that the worker gets. f should work until its context ends. That
// happens when ctx ends, when the shard must move to another worker ([ErrPreempted]),
// or when the lease is lost ([ErrLost]). Unless the lease was lost, the next owner's f
// starts only after this one has returned.
//
// After a loss, the worker waits for f for at most one TTL. The shard is then taken again,
// perhaps by the same worker, even though f is still running.
//
// If f returns while its context is live, its error is logged, the worker keeps the shard,
// and f is called again after a pause that grows from 100 ms to 30 s.
//
// Run retries through outages. It stops when ctx ends, when the client shuts down, or
// on an error that a retry cannot fix. It then waits for every call of f to return. On
// Redlock it returns [errors.ErrUnsupported].
//
// All workers must have the same n. One whose n differs from the oldest worker's logs an
// error, and takes no shard until the workers with that n have left.
func (s *Shards) Run(ctx context.Context, f func(ctx context.Context, shard int, l *Lease) error) error {
	if err := s.checkAll(); err != nil {
		return err
	}
	r := s.patientRequest(engine.Exclusive)
	r.MaxHold = s.maxHold
	return shard.Run(ctx, s.client.engine, r, s.n, s.delay, func(ctx context.Context, i int, l *engine.Lease) error {
		return f(ctx, i, public(l))
	})
}

// Owners asks the store who holds each shard, and with which token. A vacant shard has
// the zero Member. The shards are read one by one, and so not at the same instant.
func (s *Shards) Owners(ctx context.Context) ([]Member, error) {
	if err := s.checkAll(); err != nil {
		return nil, err
	}
	owners, err := shard.Owners(ctx, s.client.engine, s.key, s.n)
	return publicMembers(owners), err
}

// For returns the shard that an item with this key belongs to. That is the first 8 bytes
// of the key's SHA-256, read as a big-endian unsigned number, modulo n. The rule will never
// change, so programs in other languages can follow it. For panics if n is invalid.
func (s *Shards) For(key string) int {
	if err := s.checkCount(); err != nil {
		panic(err)
	}
	return shard.For(key, s.n)
}

func (s *Shards) checkAll() error {
	if err := s.check(); err != nil {
		return err
	}
	return s.checkCount()
}

func (s *Shards) checkCount() error {
	if s.n < 1 || s.n > shard.Max {
		return fmt.Errorf("%w: key %.40q: there are %d shards, and must be 1 to %d", ErrInvalid, s.key, s.n, shard.Max)
	}
	return nil
}
