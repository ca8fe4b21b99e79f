package redis_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/redis"
)

// This takes a lock through the service's own rueidis client.
func ExampleBackend() {
	redisClient, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"localhost:6379"}})
	if err != nil {
		panic(err)
	}
	defer redisClient.Close()

	client, err := dsync.NewClient(redis.New(redisClient))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "orders/42").Do(context.Background(), func(_ context.Context, lease *dsync.Lease) error {
		fmt.Println("shipping with the token", lease.Token())
		return nil
	})
	if err != nil {
		panic(err)
	}
}

// A grant counts only when a replica has it too, so a failover to that replica keeps the lock.
func ExampleOption() {
	redisClient, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"localhost:6379"}})
	if err != nil {
		panic(err)
	}
	defer redisClient.Close()

	client, err := dsync.NewClient(redis.New(redisClient, redis.WithReplicas(1)))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	lease, err := dsync.NewMutex(client, "payouts").Acquire(context.Background())
	if errors.Is(err, redis.ErrNotReplicated) {
		fmt.Println("the replica is down or behind")
		return
	}
	if err != nil {
		panic(err)
	}
	defer func() { _ = lease.Release() }()
	fmt.Println("paying with the token", lease.Token())
}
