package etcdfence_test

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/etcdfence"
)

// etcd checks the token and writes the value in one transaction.
func ExampleFence() {
	ctx := context.Background()
	etcdClient, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"etcd1:2379", "etcd2:2379", "etcd3:2379"},
	})
	if err != nil {
		panic(err)
	}
	defer etcdClient.Close()
	fences := etcdfence.New(etcdClient)

	// Each token comes from Lease.Token. The holder of 256 was paused, and writes late.
	for _, token := range []dsync.Token{512, 256} {
		_, err := fences.Do(ctx, "fences/config", token, clientv3.OpPut("config", "v2"))
		fmt.Println(token, "written:", err == nil, "stale:", errors.Is(err, dsync.ErrStaleToken))
	}
}
