package backend_test

import (
	"context"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

// A backend's package registers its Opener in init. dsync.Open then accepts its URLs.
func ExampleOpener() {
	var open backend.Opener = func(_ context.Context, url string) (backend.Backend, error) {
		if url != "scratch://" {
			return nil, fmt.Errorf("%w: scratch:// takes no host", backend.ErrBadURL)
		}
		return memory.New(), nil
	}
	backend.Register("scratch", open)

	ctx := context.Background()
	client, err := dsync.Open(ctx, "scratch://")
	if err != nil {
		panic(err)
	}
	defer client.Close()
	fmt.Println("reachable:", client.Ping(ctx) == nil)
	// Output: reachable: true
}
