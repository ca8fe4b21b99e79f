package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/dsync-go/dsync"
)

// work is the whole of a worker process. It runs until its input closes, which also
// happens if the parent dies.
func work(name, store string) error {
	signal.Ignore(os.Interrupt) // the parent handles Ctrl-C
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()

	// The name stays the same over a restart, as a StatefulSet pod's does. That is how
	// the other workers know whom they have kept the shards for.
	client, err := dsync.Open(ctx, store, dsync.WithOwner(name), dsync.WithTTL(*ttl))
	if err != nil {
		return err
	}
	defer client.Close()

	shards := dsync.NewShards(client, "examples/shards", shardCount, dsync.WithRebalanceDelay(*delay))
	err = shards.Run(ctx, func(ctx context.Context, shard int, _ *dsync.Lease) error {
		fmt.Println(name, shard) // tells the parent
		<-ctx.Done()             // a real worker would consume a partition until then
		return nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}
