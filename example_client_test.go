package dsync_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

// A service opens one client when it starts, and shuts it down when it stops.
func ExampleClient() {
	ctx := context.Background()
	client, err := dsync.Open(ctx, "mem://shop") // or redis://, etcd://, postgres://...
	if err != nil {
		panic(err)
	}

	lease, err := dsync.NewMutex(client, "reindex").Acquire(ctx)
	if err != nil {
		panic(err)
	}
	go func() {
		defer func() { _ = lease.Release() }()
		<-lease.Context().Done() // Shutdown ends this context
		fmt.Println("the work has stopped")
	}()

	grace, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	fmt.Println("shut down:", client.Shutdown(grace))
	// Output:
	// the work has stopped
	// shut down: <nil>
}

// Two environments share a store. Each has its own namespace, so both get the lock.
func ExampleClientOption() {
	ctx := context.Background()
	for _, env := range []string{"staging", "production"} {
		client, err := dsync.Open(ctx, "mem://shared", dsync.WithNamespace(env), dsync.WithTTL(30*time.Second))
		if err != nil {
			panic(err)
		}
		defer client.Close()

		lease, err := dsync.NewMutex(client, "deploy").TryAcquire(ctx)
		if err != nil {
			panic(err)
		}
		defer func() { _ = lease.Release() }()
		fmt.Println(env, "holds", lease.Key())
	}
	// Output:
	// staging holds deploy
	// production holds deploy
}

// An operator asks who is using the GPUs.
func ExampleClaim() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New(), dsync.WithOwner("trainer-1"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	lease, err := dsync.NewSemaphore(client, "gpus", 8).Acquire(ctx, 6)
	if err != nil {
		panic(err)
	}
	defer func() { _ = lease.Release() }()

	claims, err := client.Inspect(ctx, "gpus")
	if err != nil {
		panic(err)
	}
	for _, c := range claims {
		fmt.Printf("%s: %d of %d, held: %t\n", c.Owner, c.Weight, c.Limit, c.Held)
	}
	// Output: trainer-1: 6 of 8, held: true
}

// A service reports its store's unsafe settings when it starts.
func ExampleStoreInfo() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	info, err := client.Describe(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Println("a crashed holder blocks its key for about", info.TTL)
	for _, warning := range info.Warnings {
		log.Printf("%s: %s", info.Store, warning)
	}
	// Output: a crashed holder blocks its key for about 15s
}
