package redisfence_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/redisfence"
)

// The fence and the data have the same hash tag, so this works on a cluster too.
func ExampleFence() {
	ctx := context.Background()
	redisClient, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"localhost:6379"}})
	if err != nil {
		panic(err)
	}
	defer redisClient.Close()
	fences := redisfence.New(redisClient)

	// Each token comes from Lease.Token. The holder of 256 was paused, and writes late.
	for _, token := range []dsync.Token{512, 256} {
		_, err := fences.Do(ctx, "{stock}:fence", token, redisClient.B().Decr().Key("{stock}:count").Build())
		fmt.Println(token, "written:", err == nil, "stale:", errors.Is(err, dsync.ErrStaleToken))
	}
}
