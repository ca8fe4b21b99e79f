package backend_test

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A bucket records when it will be full again. Each token spent moves that moment later.
func ExampleBucket() {
	now := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC).UnixNano()
	take := backend.Step{Action: backend.Take, Interval: time.Second, Span: 5 * time.Second, Cost: time.Second, Count: 1, Limit: 5 * time.Second}

	var bucket backend.Bucket // full
	for range 2 {
		bucket, _ = bucket.Apply(take, now)
		fmt.Println("full at", time.Unix(0, bucket.Full).UTC().Format(time.TimeOnly))
	}
	// Output:
	// full at 12:00:01
	// full at 12:00:02
}

// A step counts tokens in time. At 10 tokens a second, one token is 100 ms.
func ExampleStep() {
	const token = 100 * time.Millisecond
	step := backend.Step{
		Key:      "search",
		Action:   backend.Take,
		Interval: token,
		Span:     5 * token, // a burst of 5
		Cost:     2 * token, // each caller wants 2 tokens
		Count:    3,         // there are 3 callers
		Limit:    5 * token, // none of them will wait
	}
	_, outcome := backend.Bucket{}.Apply(step, time.Now().UnixNano())
	fmt.Println(outcome.Taken, "callers are admitted")
	// Output: 2 callers are admitted
}

// Limiter.Adjust gives tokens back with Give, and Limiter.Reset uses Reset.
func ExampleAction() {
	now := time.Now().UnixNano()
	bucket := backend.Bucket{Full: now + int64(5*time.Second)} // 5 tokens are spent
	for _, action := range []backend.Action{backend.Look, backend.Give, backend.Reset} {
		step := backend.Step{Action: action, Interval: time.Second, Span: 5 * time.Second, Cost: 2 * time.Second}
		_, outcome := bucket.Apply(step, now)
		fmt.Println("full in", time.Duration(outcome.Full-now))
	}
	// Output:
	// full in 5s
	// full in 3s
	// full in 0s
}

// A caller reserves a token of an empty bucket. The outcome tells it how long to sleep.
func ExampleOutcome() {
	now := time.Now().UnixNano()
	empty := backend.Bucket{Full: now + int64(5*time.Second)}
	step := backend.Step{Action: backend.Take, Interval: time.Second, Span: 5 * time.Second, Cost: time.Second, Count: 1, Limit: time.Minute}

	_, outcome := empty.Apply(step, now)
	fmt.Println("reserved:", outcome.Taken, "sleep:", time.Duration(outcome.Full-outcome.Now)-step.Span)
	// Output: reserved: 1 sleep: 1s
}

// One request decides on the rates of several callers.
func ExampleSpender() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	spender, ok := backend.As[backend.Spender](session)
	if !ok {
		panic("this store has only Load and Swap")
	}
	var steps []backend.Step
	for _, tenant := range []string{"acme", "acme", "globex"} {
		steps = append(steps, backend.Step{
			Key: tenant, Action: backend.Take, Interval: time.Hour, Span: time.Hour, Cost: time.Hour, Count: 1, Limit: time.Hour,
		})
	}
	outcomes, err := spender.Spend(ctx, steps)
	if err != nil {
		panic(err)
	}
	for i, outcome := range outcomes {
		fmt.Println(steps[i].Key, "is admitted:", outcome.Taken == 1)
	}
	// Output:
	// acme is admitted: true
	// acme is admitted: false
	// globex is admitted: true
}
