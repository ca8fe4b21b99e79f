package backend_test

import (
	"context"
	"fmt"

	"github.com/dsync-go/dsync/backend"
)

// A pushSession stands for a session whose store sends an event when a claim is deleted.
type pushSession struct {
	backend.Session
	gone func(backend.Ref)
}

func (s *pushSession) NotifyGone(gone func(backend.Ref)) { s.gone = gone }

// onDeleted handles the store's event.
func (s *pushSession) onDeleted(ref backend.Ref) { s.gone(ref) }

// The holder hears of an eviction at once, and not only at its next renewal.
func ExampleNotifier() {
	session := &pushSession{Session: openSession(context.Background())}
	defer session.Close()

	// A client does this when it opens the session.
	if notifier, ok := backend.As[backend.Notifier](session); ok {
		notifier.NotifyGone(func(ref backend.Ref) { fmt.Println("lost the lease on", ref.Key) })
	}
	session.onDeleted(backend.Ref{Key: "orders/42", ID: 1})
	// Output: lost the lease on orders/42
}
