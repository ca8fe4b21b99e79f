package goredis_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/fence/goredisfence"
)

// This takes a lock through the service's own client, and fences the write that it guards.
func ExampleBackend() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	client, err := dsync.NewClient(goredis.New(rdb))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close() // leaves rdb open

	err = dsync.NewMutex(client, "stock/42").Do(context.Background(), func(ctx context.Context, l *dsync.Lease) error {
		_, err := goredisfence.New(rdb).Do(ctx, "{stock/42}:fence", l.Token(), func(tx redis.Pipeliner) error {
			tx.Decr(ctx, "{stock/42}:count")
			return nil
		})
		return err
	})
	fmt.Println(err)
}

// A grant counts only when a replica has it too, so a failover to that replica keeps the lock.
func ExampleOption() {
	rdb := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: []string{"localhost:26379"}})
	defer rdb.Close()

	client, err := dsync.NewClient(goredis.New(rdb, goredis.WithReplicas(1)))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "payouts").Do(context.Background(), func(_ context.Context, lease *dsync.Lease) error {
		fmt.Println("paying with the token", lease.Token())
		return nil
	})
	if err != nil {
		panic(err)
	}
}
