package goredis_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/goredis"
)

// The lock keeps working while any one of the three servers is down.
func ExampleRedlock() {
	var servers []*redis.Client
	for _, addr := range []string{"redis1:6379", "redis2:6379", "redis3:6379"} {
		server := redis.NewClient(&redis.Options{Addr: addr})
		defer server.Close()
		servers = append(servers, server)
	}
	majority, err := goredis.NewRedlock(servers)
	if err != nil {
		panic(err)
	}
	client, err := dsync.NewClient(majority)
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

// Some clients of these servers have a TTL of one minute. So every client must ignore
// a restarted server for that long.
func ExampleRedlockOption() {
	var servers []*redis.Client
	for _, addr := range []string{"redis1:6379", "redis2:6379", "redis3:6379"} {
		server := redis.NewClient(&redis.Options{Addr: addr})
		defer server.Close()
		servers = append(servers, server)
	}
	majority, err := goredis.NewRedlock(servers, goredis.WithRestartDelay(time.Minute))
	if err != nil {
		panic(err)
	}
	client, err := dsync.NewClient(majority, dsync.WithTTL(10*time.Second))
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
