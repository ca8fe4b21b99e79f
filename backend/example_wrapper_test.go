package backend_test

import (
	"context"
	"fmt"

	"github.com/dsync-go/dsync/backend"
)

// A loggingSession prints each claim, and leaves all else to the session inside.
type loggingSession struct{ backend.Session }

func (s loggingSession) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	fmt.Println("enqueue", c.Key)
	return s.Session.Enqueue(ctx, c)
}

func (s loggingSession) Unwrap() backend.Session { return s.Session }

// With Unwrap, dsync still finds the optional interfaces of the session inside.
func ExampleWrapper() {
	ctx := context.Background()
	session := loggingSession{openSession(ctx)}
	defer session.Close()

	if _, _, err := session.Enqueue(ctx, backend.Claim{Ref: backend.Ref{Key: "orders/42", ID: 1}, Weight: 1, Limit: 1}); err != nil {
		panic(err)
	}
	_, ok := backend.As[backend.Editor](session)
	fmt.Println("found the Editor:", ok)
	// Output:
	// enqueue orders/42
	// found the Editor: true
}
