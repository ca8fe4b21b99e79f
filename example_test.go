package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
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

func ExampleMultiMutex() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	balances := map[string]int{"alpha": 10, "beta": 0}
	both := dsync.NewMultiMutex(client, []string{"beta", "alpha"})
	err = both.Do(ctx, func(context.Context, map[string]*dsync.Lease) error {
		balances["alpha"] -= 4
		balances["beta"] += 4
		return nil
	})
	fmt.Println(balances, err)
	// Output: map[alpha:6 beta:4] <nil>
}

// Acquire returns a lease, for work that does not fit in one callback.
func ExampleLease() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	lease, err := dsync.NewMutex(client, "orders/42").Acquire(ctx)
	if err != nil {
		panic(err)
	}
	// Give lease.Context() to the work, so that the work stops if the lease is lost.
	fmt.Println(lease.Key(), "is held:", lease.Err() == nil)

	if err := lease.Release(); err != nil {
		panic(err)
	}
	<-lease.Context().Done()
	fmt.Println("released:", errors.Is(context.Cause(lease.Context()), dsync.ErrReleased))
	// Output:
	// orders/42 is held: true
	// released: true
}

// A resource keeps the greatest token that it has seen, and refuses smaller ones.
// Package fence does this for databases and HTTP handlers.
func ExampleToken() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	var tokens []dsync.Token
	for range 2 {
		err := dsync.NewMutex(client, "stock/42").Do(ctx, func(_ context.Context, lease *dsync.Lease) error {
			tokens = append(tokens, lease.Token())
			return nil
		})
		if err != nil {
			panic(err)
		}
	}

	var greatest dsync.Token
	write := func(t dsync.Token) bool {
		greatest = max(greatest, t)
		return t == greatest
	}
	fmt.Println("the second holder writes:", write(tokens[1]))
	fmt.Println("the first holder's late write is accepted:", write(tokens[0]))
	// Output:
	// the second holder writes: true
	// the first holder's late write is accepted: false
}

// A request gives up if the lock stays busy for too long.
func ExampleOption() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	lease, err := dsync.NewMutex(client, "orders/42").Acquire(ctx)
	if err != nil {
		panic(err)
	}
	defer func() { _ = lease.Release() }()

	mu := dsync.NewMutex(client, "orders/42", dsync.WithMaxWait(time.Millisecond), dsync.WithLabel("orders"))
	if _, err := mu.Acquire(ctx); errors.Is(err, dsync.ErrBusy) {
		fmt.Println("someone else is editing this order")
	}
	// Output: someone else is editing this order
}
