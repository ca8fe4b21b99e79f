//go:build unix

package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dsync-go/dsync"
)

// OncePrefix starts the key of each Once.
const OncePrefix = "once/"

// ErrRun is the error of a run that fails on purpose.
var ErrRun = errors.New("the run fails on purpose")

// runOnce races the other workers for a key that changes twice a second. Sometimes
// it goes back to an earlier key, whose mark may have been through a fault.
func runOnce(ctx context.Context, w *Worker, r *rand.Rand) {
	t := Now()
	if r.IntN(3) == 0 {
		t -= UpTo(r, 4*TTL)
	}
	h := w.NewHold(fmt.Sprint(OncePrefix, t.Milliseconds()/500))
	err := dsync.NewOnce(w.Client, h.Key).Do(ctx, func(_ context.Context, l *dsync.Lease) error {
		return w.Perform(h, l, r)
	})
	if w.Expect(err, ErrRun, dsync.ErrLost); err == nil && h.Run {
		h.Succeeded = true
		w.Report(h)
	}
	time.Sleep(UpTo(r, 2*w.Think))
}

// Perform is the function of a Once or a Job. One run in three fails.
func (w *Worker) Perform(h *Hold, l *dsync.Lease, r *rand.Rand) error {
	h.Run = true
	h.Grant(l)
	w.Keep(h, l, UpTo(r, 150*time.Millisecond), nil)
	if r.IntN(3) == 0 {
		return ErrRun
	}
	return nil
}
