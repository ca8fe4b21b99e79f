// Package shard spreads shards over the workers of a group.
//
// Each shard is an ordinary exclusive lease, and that alone keeps two owners apart. The
// rest only decides who should ask for which. Each worker publishes a [card] as its value
// in the group, and all apply [assign] to the same cards. A worker then waits for the
// shards that it is given, and preempts those that it is not.
package shard

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/group"
)

// Max is the greatest number of shards.
const Max = 4096

// GroupKey returns the key of the group that the workers on key join.
func GroupKey(key string) string { return group.Derive("shards", key, "workers") }

// Key returns the key of a shard's lease.
func Key(key string, shard int) string { return group.Derive("shards", key, strconv.Itoa(shard)) }

// For returns the shard of an item. The rule is frozen.
func For(item string, n int) int {
	sum := sha256.Sum256([]byte(item))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(n))
}

// readers is how many shards Owners asks about at once.
const readers = 32

// Owners returns the holder of each shard, or the zero Member.
func Owners(ctx context.Context, e *engine.Engine, key string, n int) ([]group.Member, error) {
	owners := make([]group.Member, n)
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var reading sync.WaitGroup
	for range min(n, readers) {
		reading.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				head, err := e.Head(ctx, Key(key, i))
				if err != nil {
					failure.CompareAndSwap(nil, &err)
				}
				owners[i] = group.MemberOf(head)
			}
		})
	}
	if reading.Wait(); failure.Load() != nil {
		return nil, *failure.Load()
	}
	return owners, nil
}
