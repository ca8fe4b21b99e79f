package dsynctest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/dsynctest"
)

// This checks that the work stops when its lock is lost.
func ExampleStore() {
	t := new(exampleT) // in a test, use its *testing.T
	defer t.finish()

	store := dsynctest.NewStore(t)
	err := dsync.NewMutex(store.Client(), "export").Do(context.Background(), func(ctx context.Context, _ *dsync.Lease) error {
		store.Lose("export")
		fmt.Println("told to stop:", ctx.Err() != nil)
		return nil
	})
	fmt.Println("lost:", errors.Is(err, dsync.ErrLost))
	// Output:
	// told to stop: true
	// lost: true
}

// exampleT takes the place of a *testing.T, which an example does not have.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()            {}
func (t *exampleT) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) finish() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
