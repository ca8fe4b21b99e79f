package backend_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

// openSession opens a session in a new store and renews it once, as a client does before its first claim.
func openSession(ctx context.Context) backend.Session {
	session, err := memory.New().Open(ctx, backend.Config{Namespace: "shop", Owner: "worker-1", TTL: time.Minute, Log: func(string) {}})
	if err != nil {
		panic(err)
	}
	if _, err := session.Renew(ctx, nil); err != nil {
		panic(err)
	}
	return session
}

// Clients that share a backend compete for its keys.
func ExampleBackend() {
	var store backend.Backend = memory.New()
	defer store.Close()

	for _, name := range []string{"first", "second"} {
		client, err := dsync.NewClient(store)
		if err != nil {
			panic(err)
		}
		defer client.Close()
		mu := dsync.NewMutex(client, "orders/42")
		locked := mu.TryLock()
		if locked {
			defer mu.Unlock()
		}
		fmt.Println(name, "client got the lock:", locked)
	}
	// Output:
	// first client got the lock: true
	// second client got the lock: false
}

// A client asks for a TTL in the Config. The first renewal says what the store grants.
func ExampleConfig() {
	ctx := context.Background()
	session, err := memory.New().Open(ctx, backend.Config{
		Namespace: "shop",
		Owner:     "worker-1",
		TTL:       15 * time.Second,
		Log:       func(message string) { log.Print(message) },
	})
	if err != nil {
		panic(err)
	}
	defer session.Close()

	renewal, err := session.Renew(ctx, nil)
	fmt.Println(renewal.TTL, err)
	// Output: 15s <nil>
}

// These are the calls that a client makes when two callers want one mutex.
func ExampleSession() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	first := backend.Claim{Ref: backend.Ref{Key: "orders/42", ID: 1}, Weight: 1, Limit: 1}
	second := backend.Claim{Ref: backend.Ref{Key: "orders/42", ID: 2}, Weight: 1, Limit: 1}
	for _, c := range []backend.Claim{first, second} {
		_, granted, err := session.Enqueue(ctx, c)
		fmt.Println("claim", c.ID, "is granted:", granted, err)
	}

	if err := session.Remove(ctx, first.Ref); err != nil {
		panic(err)
	}
	_, err := session.Wait(ctx, second)
	fmt.Println("claim 2 has waited:", err)
	// Output:
	// claim 1 is granted: true <nil>
	// claim 2 is granted: false <nil>
	// claim 2 has waited: <nil>
}

// A holder learns that it was evicted when a renewal no longer lists its claim.
func ExampleRenewal() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	ref := backend.Ref{Key: "orders/42", ID: 1}
	seq, _, err := session.Enqueue(ctx, backend.Claim{Ref: ref, Weight: 1, Limit: 1})
	if err != nil {
		panic(err)
	}
	renew := func() {
		renewal, err := session.Renew(ctx, []backend.Ref{ref})
		fmt.Println(len(renewal.Live), "live for", renewal.TTL, err)
	}
	renew()
	if err := session.Evict(ctx, ref.Key, seq); err != nil {
		panic(err)
	}
	renew()
	// Output:
	// 1 live for 1m0s <nil>
	// 0 live for 1m0s <nil>
}

// Client.Describe and the command dsync check show this to the operator.
func ExampleInfo() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	info, err := session.Describe(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Println(info.Store, "has", len(info.Warnings), "unsafe settings")
	// Output: memory has 0 unsafe settings
}

// A leader changes its address and keeps its place in the queue.
func ExampleEditor() {
	ctx := context.Background()
	session := openSession(ctx)
	defer session.Close()

	leader := backend.Claim{Ref: backend.Ref{Key: "primary", ID: 1}, Weight: 1, Limit: 1, Candidate: true}
	if _, _, err := session.Enqueue(ctx, leader); err != nil {
		panic(err)
	}
	editor, ok := backend.As[backend.Editor](session)
	if !ok {
		panic("this store cannot change a value")
	}
	stamp, err := editor.Stamp(ctx, leader.Ref)
	if err != nil {
		panic(err)
	}
	leader.Value = "10.0.0.7:8443"
	fmt.Println("changed:", editor.SetValue(ctx, leader, stamp) == nil)
	leader.Value = "10.0.0.7:8080"
	fmt.Println("the old stamp is refused:", errors.Is(editor.SetValue(ctx, leader, stamp), backend.ErrConflict))
	// Output:
	// changed: true
	// the old stamp is refused: true
}
