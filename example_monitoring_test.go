package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

func ExampleClient_Snapshot() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	mu := dsync.NewMutex(client, "stock/42", dsync.WithLabel("stock"))
	err = mu.Do(ctx, func(context.Context, *dsync.Lease) error {
		for _, held := range client.Snapshot().Held {
			fmt.Println(held.Primitive, held.Key, held.Label, time.Since(held.Since) < time.Minute)
		}
		return nil
	})
	fmt.Println(len(client.Snapshot().Held), err)
	// Output:
	// mutex stock/42 stock true
	// 0 <nil>
}

func ExampleWithSlog() {
	logger := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	client, err := dsync.Open(context.Background(), "mem://example", dsync.WithSlog(logger.With("component", "locks")))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.Ping(context.Background()))
	// Output: <nil>
}

// A status page shows how much the process holds and waits for.
func ExampleSnapshot() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	report := func(s dsync.Snapshot) { fmt.Println(len(s.Held), "held,", len(s.Waiting), "waiting") }
	lease, err := dsync.NewMutex(client, "export").Acquire(ctx)
	if err != nil {
		panic(err)
	}
	report(client.Snapshot())
	if err := lease.Release(); err != nil {
		panic(err)
	}
	report(client.Snapshot())
	// Output:
	// 1 held, 0 waiting
	// 0 held, 0 waiting
}

// A watchdog looks for leases that have been held for too long.
func ExampleActivity() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	lease, err := dsync.NewMutex(client, "export").Acquire(ctx)
	if err != nil {
		panic(err)
	}
	defer func() { _ = lease.Release() }()

	for _, held := range client.Snapshot().Held {
		fmt.Printf("%s %q is stuck: %t\n", held.Primitive, held.Key, time.Since(held.Since) > time.Hour)
	}
	// Output: mutex "export" is stuck: false
}

// This hook counts the calls that found a lock busy.
func ExampleHook() {
	var busy atomic.Int64
	hook := dsync.Hook{
		Wait: func(context.Context, dsync.Operation) func(error) {
			return func(err error) {
				if errors.Is(err, dsync.ErrBusy) {
					busy.Add(1)
				}
			}
		},
	}
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New(), dsync.WithHook(hook))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	mu := dsync.NewMutex(client, "stock/42")
	for range 3 {
		if lease, err := mu.TryAcquire(ctx); err == nil {
			defer func() { _ = lease.Release() }()
		}
	}
	fmt.Println("busy:", busy.Load())
	// Output: busy: 2
}

// A hook learns from the Operation what the caller waits for. Name metrics by its
// Label, because there can be any number of keys.
func ExampleOperation() {
	hook := dsync.Hook{
		Wait: func(_ context.Context, op dsync.Operation) func(error) {
			return func(err error) { fmt.Println(op.Primitive, op.Label, op.Key, "shared:", op.Shared, err) }
		},
	}
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New(), dsync.WithHook(hook))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	catalog := dsync.NewRWMutex(client, "catalog/7", dsync.WithLabel("catalog"))
	if err := catalog.DoRead(ctx, func(context.Context, *dsync.Lease) error { return nil }); err != nil {
		panic(err)
	}
	// Output: rwmutex catalog catalog/7 shared: true <nil>
}
