// Leader runs workers that elect a leader and fail over.
//
// With several workers, each leads for a second and then quits, so the next
// takes over until none is left:
//
//	go run ./examples/leader
//
// A lone worker leads until it is stopped. Run this in two terminals:
//
//	go run ./examples/leader -workers 1
//
// Stop the leader with Ctrl-C or SIGTERM and the other leads at once. After
// kill -9 (a worker's name starts with its pid) it leads within about one TTL.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/all"
	"github.com/dsync-go/dsync/examples/internal/local"
)

var (
	store   = flag.String("store", local.Store(), "`URL` of the lock store")
	ttl     = flag.Duration("ttl", 3*time.Second, "how long a crashed leader keeps its place")
	workers = flag.Int("workers", 3, "workers in this process; a lone one leads until stopped")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *workers < 1 {
		log.Fatal("-workers must be at least 1")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var wg sync.WaitGroup
	errs := make([]error, *workers)
	for i := range *workers {
		wg.Go(func() { errs[i] = work(ctx, fmt.Sprintf("%d/%d", os.Getpid(), i+1)) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

func work(ctx context.Context, name string) error {
	client, err := dsync.Open(ctx, *store, dsync.WithTTL(*ttl))
	if err != nil {
		return err
	}
	defer client.Close()

	say(name, "campaigns")
	// Run campaigns again if the lease is lost, and otherwise resigns when the
	// function returns.
	election := dsync.NewElection(client, "examples/leader")
	err = election.Run(ctx, name, func(ctx context.Context, lease *dsync.Lease) error {
		say(name, fmt.Sprint("leads with token ", lease.Token()))
		var quit <-chan time.Time
		if *workers > 1 {
			quit = time.After(time.Second)
		}
		select {
		case <-quit:
			say(name, "quits")
		case <-ctx.Done():
			say(name, fmt.Sprint("stops leading: ", context.Cause(ctx)))
		}
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return nil // stopped by a signal
	}
	return err
}

func say(name, news string) {
	fmt.Println(time.Now().Format("15:04:05.000"), "worker", name, news)
}
