package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/memory"
)

func ExampleMutex() {
	ctx := context.Background()
	client, err := dsync.Open(ctx, "mem://example")
	if err != nil {
		panic(err)
	}
	defer client.Close()

	mu := dsync.NewMutex(client, "accounts/42")
	balance := 0
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			err := mu.Do(ctx, func(context.Context, *dsync.Lease) error {
				balance += 5
				return nil
			})
			if err != nil {
				panic(err)
			}
		})
	}
	wg.Wait()
	fmt.Println("balance:", balance)
	// Output: balance: 50
}

func ExampleRWMutex() {
	client, err := dsync.Open(context.Background(), "mem://example")
	if err != nil {
		panic(err)
	}
	defer client.Close()

	// It has the methods of sync.RWMutex as well as those that take a context.
	rw := dsync.NewRWMutex(client, "catalog")
	rw.RLock()
	fmt.Println("second reader admitted:", rw.TryRLock())
	fmt.Println("writer admitted:", rw.TryLock())
	rw.RUnlock()
	rw.RUnlock()

	fmt.Println("writer admitted after the readers:", rw.TryLock())
	rw.Unlock()
	// Output:
	// second reader admitted: true
	// writer admitted: false
	// writer admitted after the readers: true
}

func ExampleSemaphore() {
	ctx := context.Background()
	client, err := dsync.Open(ctx, "mem://example")
	if err != nil {
		panic(err)
	}
	defer client.Close()

	gpus := dsync.NewSemaphore(client, "gpus", 8)
	lease, err := gpus.Acquire(ctx, 6)
	if err != nil {
		panic(err)
	}
	if _, err := gpus.TryAcquire(ctx, 4); errors.Is(err, dsync.ErrBusy) {
		fmt.Println("no room for 4 beside 6")
	}
	if err := lease.Release(); err != nil {
		panic(err)
	}

	err = gpus.Do(ctx, 4, func(context.Context, *dsync.Lease) error {
		fmt.Println("running on 4")
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// no room for 4 beside 6
	// running on 4
}

func ExampleElection() {
	ctx := context.Background()
	client, err := dsync.Open(ctx, "mem://example")
	if err != nil {
		panic(err)
	}
	defer client.Close()

	election := dsync.NewElection(client, "scheduler")
	err = election.Run(ctx, "node-1", func(ctx context.Context, _ *dsync.Lease) error {
		// A real leader works here until ctx ends.
		leader, err := election.Leader(ctx)
		if err != nil {
			return err
		}
		fmt.Println(leader.Value, "leads")
		return nil
	})
	if err != nil {
		panic(err)
	}
	if _, err := election.Leader(ctx); errors.Is(err, dsync.ErrNoLeader) {
		fmt.Println("nobody leads")
	}
	// Output:
	// node-1 leads
	// nobody leads
}
