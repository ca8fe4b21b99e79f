package backend_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsync-go/dsync/backend"
)

// Two callers each try for 6 of a semaphore's 8 permits.
func ExampleClaim() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	for _, id := range []uint64{1, 2} {
		claim := backend.Claim{Ref: backend.Ref{Key: "gpus", ID: id}, Weight: 6, Limit: 8, Try: true}
		_, granted, err := session.Enqueue(ctx, claim)
		fmt.Println("granted:", granted, "busy:", errors.Is(err, backend.ErrBusy))
	}
	// Output:
	// granted: true busy: false
	// granted: false busy: true
}

// The client chooses a claim's ID, so it can safely repeat an Enqueue whose reply was lost.
func ExampleRef() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	ref := backend.Ref{Key: "orders/42", ID: 1}
	for range 2 {
		if _, _, err := session.Enqueue(ctx, backend.Claim{Ref: ref, Weight: 1, Limit: 1}); err != nil {
			panic(err)
		}
	}
	queue, err := session.Queue(ctx, ref.Key)
	fmt.Println("claims in the queue:", len(queue), err)
	// Output: claims in the queue: 1 <nil>
}

// A backend reads a queue from its store, and Granted says who holds the key.
func ExampleEntry() {
	queue := []backend.Entry{
		{Seq: 1, Owner: "reader-1", Weight: 1, Limit: backend.Unlimited},
		{Seq: 2, Owner: "reader-2", Weight: 1, Limit: backend.Unlimited},
		{Seq: 3, Owner: "writer", Weight: 1, Limit: 1},
		{Seq: 4, Owner: "reader-3", Weight: 1, Limit: backend.Unlimited},
	}
	granted := backend.Granted(queue)
	for i, entry := range queue {
		fmt.Println(entry.Owner, "holds the key:", i < granted)
	}
	// Output:
	// reader-1 holds the key: true
	// reader-2 holds the key: true
	// writer holds the key: false
	// reader-3 holds the key: false
}
