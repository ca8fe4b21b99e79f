package dsync_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

func TestLateDoneDoesNotMarkTheBatchAfterAnExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := t.Context(), memory.New()
		var late func() error
		worker := dsync.NewLatch(connect(t, swapper{store, func(_, _ string, send func() error) error {
			if late == nil {
				late = send
				return errors.New("no reply")
			}
			return send()
		}}), "k", 1, dsync.WithRetention(time.Minute))
		latch := dsync.NewLatch(connect(t, store), "k", 1)

		const rounds = 40
		marked := 0
		for range rounds {
			late = nil
			is(t, errors.Join(latch.Reset(ctx), worker.Done(ctx, 0)), nil)
			time.Sleep(2 * time.Minute)
			is(t, latch.Reset(ctx), nil)
			_ = late()
			missing, err := latch.Pending(ctx)
			is(t, err, nil)
			marked += 1 - len(missing)
			is(t, worker.Done(ctx, 0), nil)
			time.Sleep(2 * time.Minute)
		}
		if marked > rounds/4 { // two batches get the same number by chance once in 127 times
			t.Errorf("a late request marked the next batch in %d of %d rounds", marked, rounds)
		}
	})
}
