package etcd_test

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/etcd"
)

// This takes a lock through the service's own etcd client.
func ExampleBackend() {
	etcdClient, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{"etcd1:2379", "etcd2:2379", "etcd3:2379"},
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 2 * time.Second,
	})
	if err != nil {
		panic(err)
	}
	defer etcdClient.Close()

	client, err := dsync.NewClient(etcd.New(etcdClient))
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

// This shares a lock with programs that call concurrency.NewMutex(session, "/locks/billing").
func ExampleOption() {
	etcdClient, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{"etcd1:2379", "etcd2:2379", "etcd3:2379"},
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 2 * time.Second,
	})
	if err != nil {
		panic(err)
	}
	defer etcdClient.Close()

	client, err := dsync.NewClient(etcd.New(etcdClient, etcd.WithPath("billing", "/locks/billing")))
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
