//go:build unix

package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/torture/worker"
)

// This file has the workloads for what the release does not have.

const (
	jobKey      = "job"
	shardPrefix = "shard/"
	shards      = 5
)

type every time.Duration

func (e every) Next(t time.Time) time.Time {
	return t.Truncate(time.Duration(e)).Add(time.Duration(e))
}

func runJob(ctx context.Context, w *worker.Worker, r *rand.Rand) {
	job := dsync.NewJob(w.Client, jobKey, every(500*time.Millisecond), dsync.WithJobRetries(2, 10*time.Millisecond))
	w.Expect(job.Run(ctx, func(_ context.Context, due time.Time, l *dsync.Lease) error {
		h := w.NewHold(jobKey)
		h.Due = due.UnixNano()
		if err := w.Perform(h, l, r); err != nil {
			return err
		}
		// While ctx is live, Run records a success before it releases the lease.
		context.AfterFunc(l.Context(), func() {
			if ctx.Err() == nil && errors.Is(l.Err(), dsync.ErrReleased) {
				h.Succeeded = true
				w.Report(h)
			}
		})
		return nil
	}))
}

// ownShards joins for a while and leaves, so that the shards keep moving.
func ownShards(ctx context.Context, w *worker.Worker, r *rand.Rand) {
	stay, linger := ttl/4+worker.UpTo(r, ttl/2), worker.UpTo(r, 100*time.Millisecond)
	if r.IntN(4) == 0 {
		stay += ttl
	}
	ctx, cancel := context.WithTimeout(ctx, stay)
	defer cancel()
	w.Expect(dsync.NewShards(w.Client, "shards", shards).Run(ctx, func(ctx context.Context, i int, l *dsync.Lease) error {
		h := w.NewHold(fmt.Sprint(shardPrefix, i))
		h.Grant(l)
		w.Keep(h, l, stay, ctx.Done())
		w.Keep(h, l, linger, nil) // the next owner must wait for this too
		return nil
	}))
}
