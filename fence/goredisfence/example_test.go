package goredisfence_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/goredisfence"
)

// The fence and the data have the same hash tag, so this works on a cluster too.
func ExampleFence() {
	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()
	fences := goredisfence.New(rdb)

	// Each token comes from Lease.Token. The holder of 256 was paused, and writes late.
	for _, token := range []dsync.Token{512, 256} {
		_, err := fences.Do(ctx, "{stock}:fence", token, func(tx redis.Pipeliner) error {
			tx.Decr(ctx, "{stock}:count")
			return nil
		})
		fmt.Println(token, "written:", err == nil, "stale:", errors.Is(err, dsync.ErrStaleToken))
	}
}
