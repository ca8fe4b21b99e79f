package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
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

// open returns a client for an example.
func open() (context.Context, *dsync.Client) {
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	return context.Background(), client
}

func ExampleLimiter() {
	ctx, client := open()
	defer client.Close()

	emails := dsync.NewLimiter(client, "emails/42", dsync.Rate{N: 1, Per: time.Hour, Burst: 2})
	for range 3 {
		err := emails.TryWait(ctx)
		if limit, ok := errors.AsType[*dsync.RateError](err); ok {
			fmt.Println("retry in", limit.RetryAfter.Round(time.Minute))
		} else if err == nil {
			fmt.Println("sent")
		}
	}
	// Output:
	// sent
	// sent
	// retry in 1h0m0s
}

func ExampleLimiter_Pause() {
	ctx, client := open()
	defer client.Close()

	// The provider has answered 429, and asked for 30 seconds of quiet.
	api := dsync.NewLimiter(client, "provider", dsync.Rate{N: 10, Per: time.Second, Burst: 10})
	if err := api.Pause(ctx, 30*time.Second); err != nil {
		log.Print(err)
	}
	if limit, ok := errors.AsType[*dsync.RateError](api.TryWait(ctx)); ok {
		fmt.Println(limit.Key, "resumes in", limit.RetryAfter.Round(10*time.Second))
	}
	// Output: provider resumes in 30s
}

func ExampleGate_Spending() {
	ctx, client := open()
	defer client.Close()

	calls := dsync.NewGate(client, "llm/acme", 20, dsync.Rate{N: 600, Per: time.Minute, Burst: 20})
	tokens := dsync.NewLimiter(client, "llm/acme/tokens", dsync.Rate{N: 1000, Per: 24 * time.Hour, Burst: 5000})

	const estimate = 1200
	err := calls.Spending(tokens, estimate).Do(ctx, func(ctx context.Context, _ *dsync.Lease) error {
		used := 700 // as the provider's reply says
		return tokens.Adjust(ctx, used-estimate)
	})
	status, _ := tokens.Status(ctx)
	fmt.Println(err, status.Remaining)
	// Output: <nil> 4300
}

func ExampleGate() {
	ctx, client := open()
	defer client.Close()

	// At most 5 calls in flight and 100 a minute, across the whole fleet.
	api := dsync.NewGate(client, "api/acme", 5, dsync.Rate{N: 100, Per: time.Minute, Burst: 10})
	fmt.Println(api.Do(ctx, func(context.Context, *dsync.Lease) error {
		fmt.Println("calling")
		return nil
	}))
	// Output:
	// calling
	// <nil>
}

func ExampleOnce() {
	ctx, client := open()
	defer client.Close()

	for range 3 {
		err := dsync.NewOnce(client, "migrations/7").Do(ctx, func(context.Context, *dsync.Lease) error {
			fmt.Println("migrating")
			return nil
		})
		if err != nil {
			panic(err)
		}
	}
	// Output: migrating
}

func ExamplePeriodic() {
	ctx, client := open()
	defer client.Close()

	// Each replica's own scheduler calls this.
	report := dsync.NewPeriodic(client, "reports/yearly", 365*24*time.Hour)
	for range 2 {
		fmt.Println(report.Do(ctx, func(context.Context, *dsync.Lease) error { return nil }))
	}
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleClient_Snapshot() {
	ctx, client := open()
	defer client.Close()

	mu := dsync.NewMutex(client, "stock/42", dsync.WithLabel("stock"))
	err := mu.Do(ctx, func(context.Context, *dsync.Lease) error {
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

func ExampleMultiMutex() {
	ctx, client := open()
	defer client.Close()

	balances := map[string]int{"alpha": 10, "beta": 0}
	both := dsync.NewMultiMutex(client, []string{"beta", "alpha"})
	err := both.Do(ctx, func(context.Context, map[string]*dsync.Lease) error {
		balances["alpha"] -= 4
		balances["beta"] += 4
		return nil
	})
	fmt.Println(balances, err)
	// Output: map[alpha:6 beta:4] <nil>
}
