package dsync_test

import (
	"context"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

// A preempted holder may go on until it has finished its work, so it must be able to see a loss.
func TestPreemptedLeaseReportsALaterLoss(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		link := newTap(memory.New())
		l, err := dsync.NewElection(connect(t, link), "k", dsync.WithPriority(1)).Campaign(t.Context(), "low")
		is(t, err, nil)
		better := dsync.NewElection(connect(t, link.Backend), "k", dsync.WithPriority(2))
		next := begin(t.Context(), func(ctx context.Context) (*dsync.Lease, error) { return better.Campaign(ctx, "high") })
		<-l.Context().Done()
		is(t, l.Err(), dsync.ErrPreempted)
		isNot(t, l.Err(), dsync.ErrLost)

		link.set(hang)
		<-next.done
		is(t, next.err, nil)
		is(t, l.Err(), dsync.ErrLost)
		is(t, l.Err(), dsync.ErrPreempted)
		link.set(nil)
		is(t, l.Release(), dsync.ErrLost)
		is(t, next.lease.Release(), nil)
		time.Sleep(time.Second)
	})
}
