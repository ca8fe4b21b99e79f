package fence_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence"
)

// A reader checks the fence after it has read. If a later writer has come, it reads again.
func ExampleFence() {
	ctx := context.Background()
	var fences fence.Fence = new(fence.Memory)  // or one from sqlfence, redisfence or etcdfence
	const reader, writer dsync.Token = 256, 512 // each comes from Lease.Token

	fmt.Println("the read is valid:", fences.Check(ctx, "catalog", reader) == nil)
	if err := fences.Raise(ctx, "catalog", writer); err != nil {
		panic(err)
	}
	fmt.Println("the read is stale:", errors.Is(fences.Check(ctx, "catalog", reader), dsync.ErrStaleToken))
	// Output:
	// the read is valid: true
	// the read is stale: true
}

// The holder of 256 was paused, and comes back after the holder of 512.
func ExampleMemory() {
	var fences fence.Memory
	for _, token := range []dsync.Token{256, 512, 256} {
		err := fences.Raise(context.Background(), "printer", token)
		fmt.Println(token, "is stale:", errors.Is(err, dsync.ErrStaleToken))
	}
	// Output:
	// 256 is stale: false
	// 512 is stale: false
	// 256 is stale: true
}
