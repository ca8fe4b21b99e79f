package zookeeper_test

import (
	"context"
	"fmt"
	"os"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/zookeeper"
)

// The backend makes its own connections, so it needs only the servers' addresses.
func ExampleBackend() {
	store, err := zookeeper.New(zookeeper.Config{Servers: []string{"zk1", "zk2", "zk3"}})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	client, err := dsync.NewClient(store)
	if err != nil {
		panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "migrate").Do(context.Background(), func(_ context.Context, lease *dsync.Lease) error {
		fmt.Println("migrating with the token", lease.Token())
		return nil
	})
	if err != nil {
		panic(err)
	}
}

// This shares a lock with Java programs that use Curator's InterProcessMutex on /locks/billing.
func ExampleConfig() {
	store, err := zookeeper.New(zookeeper.Config{
		Servers:  []string{"zk1:2181", "zk2:2181", "zk3:2181"},
		Prefix:   "/apps/shop", // for all other keys
		Paths:    map[string]string{"billing": "/locks/billing"},
		User:     "shop",
		Password: os.Getenv("ZK_PASSWORD"),
	})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	client, err := dsync.NewClient(store)
	if err != nil {
		panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "billing").Do(context.Background(), func(_ context.Context, lease *dsync.Lease) error {
		fmt.Println("billing with the token", lease.Token())
		return nil
	})
	if err != nil {
		panic(err)
	}
}
