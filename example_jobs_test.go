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

func ExampleOnce() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	for range 3 {
		err := dsync.NewOnce(client, "migrations/7").Do(ctx, func(context.Context, *dsync.Lease) error {
			fmt.Println("migrating")
			return nil
		})
		if err != nil {
			panic(err)
		}
	}
	// Output: migrating
}

func ExamplePeriodic() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	defer client.Close()

	// Each replica's own scheduler calls this.
	report := dsync.NewPeriodic(client, "reports/yearly", 365*24*time.Hour)
	for range 2 {
		fmt.Println(report.Do(ctx, func(context.Context, *dsync.Lease) error { return nil }))
	}
	// Output:
	// true <nil>
	// false <nil>
}

// A status page shows which replica is running the job.
func ExampleJobRun() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New(), dsync.WithOwner("billing-1"), dsync.WithLogger(zap.NewNop()))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	showStatus := func() {
		last, err := dsync.NewJob(client, "invoices", nil).Last(ctx)
		switch {
		case err != nil:
			panic(err)
		case last.Started.IsZero():
			fmt.Println("it has never run")
		case last.Ended.IsZero():
			fmt.Println("it is running on", last.Owner)
		default:
			fmt.Println("it has ended, and failed:", last.Err != "")
		}
	}

	showStatus()
	running, stop := context.WithCancel(ctx)
	defer stop()
	_ = dsync.NewJob(client, "invoices", every(time.Millisecond)).Run(running, func(context.Context, time.Time, *dsync.Lease) error {
		showStatus()
		stop() // Run then returns context.Canceled
		return nil
	})
	showStatus()
	// Output:
	// it has never run
	// it is running on billing-1
	// it has ended, and failed: false
}
