package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

// every is a schedule of its own. Package cron makes them from crontab lines.
type every time.Duration

func (d every) Next(t time.Time) time.Time { return t.Add(time.Duration(d)) }

func ExampleJob() {
	client, _ := dsync.NewClient(memory.New(), dsync.WithLogger(zap.NewNop()))
	defer client.Close()

	job := dsync.NewJob(client, "invoices", every(10*time.Millisecond))
	ctx, stop := context.WithCancel(context.Background())
	err := job.Run(ctx, func(context.Context, time.Time, *dsync.Lease) error { // on every replica
		fmt.Println("sending the invoices")
		stop()
		return nil
	})
	fmt.Println("stopped:", errors.Is(err, context.Canceled))

	last, err := job.Last(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Println("succeeded:", !last.Ended.IsZero() && last.Err == "")
	// Output:
	// sending the invoices
	// stopped: true
	// succeeded: true
}

func ExampleLatch() {
	ctx := context.Background()
	client, _ := dsync.NewClient(memory.New())
	defer client.Close()

	batch := dsync.NewLatch(client, "import/7", 3)
	for _, part := range []int{2, 0, 1} {
		if err := batch.Done(ctx, part); err != nil {
			panic(err)
		}
		missing, _ := batch.Pending(ctx)
		fmt.Println("missing:", missing)
	}
	fmt.Println(batch.Wait(ctx))
	// Output:
	// missing: [0 1]
	// missing: [1]
	// missing: []
	// <nil>
}
