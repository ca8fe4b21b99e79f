package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

func ExampleLimiter() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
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
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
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

func ExampleGate() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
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

func ExampleGate_Spending() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	calls := dsync.NewGate(client, "llm/acme", 20, dsync.Rate{N: 600, Per: time.Minute, Burst: 20})
	tokens := dsync.NewLimiter(client, "llm/acme/tokens", dsync.Rate{N: 1000, Per: 24 * time.Hour, Burst: 5000})

	const estimate = 1200
	err = calls.Spending(tokens, estimate).Do(ctx, func(ctx context.Context, _ *dsync.Lease) error {
		used := 700 // as the provider's reply says
		return tokens.Adjust(ctx, used-estimate)
	})
	status, _ := tokens.Status(ctx)
	fmt.Println(err, status.Remaining)
	// Output: <nil> 4300
}

// Burst says how many calls may come at the same moment.
func ExampleRate() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	for _, burst := range []int{1, 3} {
		logins := dsync.NewLimiter(client, fmt.Sprint("logins/", burst), dsync.Rate{N: 10, Per: 24 * time.Hour, Burst: burst})
		admitted := 0
		for range 5 {
			if logins.TryWait(ctx) == nil {
				admitted++
			}
		}
		fmt.Printf("Burst %d admits %d of 5\n", burst, admitted)
	}
	// Output:
	// Burst 1 admits 1 of 5
	// Burst 3 admits 3 of 5
}

// The error says which of two limits refused the call, and when to retry.
func ExampleRateError() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	daily := dsync.NewLimiter(client, "sms/daily", dsync.Rate{N: 1, Per: 24 * time.Hour})
	sms := dsync.NewLimiter(client, "sms", dsync.Rate{N: 10, Per: time.Second, Burst: 10}).Spending(daily, 1)
	if err := sms.TryWait(ctx); err != nil {
		panic(err)
	}
	if limit, ok := errors.AsType[*dsync.RateError](sms.TryWait(ctx)); ok {
		fmt.Println(limit.Key, "has room in", limit.RetryAfter.Round(time.Hour))
	}
	// Output: sms/daily has room in 24h0m0s
}

// An API tells its caller how much of the quota is left.
func ExampleRateStatus() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	quota := dsync.NewLimiter(client, "exports/acme", dsync.Rate{N: 1, Per: time.Hour, Burst: 10})
	status, err := quota.TryWaitN(ctx, 3)
	if err != nil {
		panic(err)
	}
	fmt.Println(status.Remaining, "left, full again in", status.ResetAfter.Round(time.Hour))
	// Output: 7 left, full again in 3h0m0s
}
