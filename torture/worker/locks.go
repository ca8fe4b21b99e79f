//go:build unix

package worker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
)

// gently returns a workload that pauses between its leases on key.
func gently(key string) Turn {
	return func(ctx context.Context, w *Worker, r *rand.Rand) {
		w.withLease(ctx, key, r, func(h *Hold, l *dsync.Lease) {
			// Only a lease that outlasts a fault can show whether its holder is told first.
			d := UpTo(r, 10*time.Millisecond)
			switch {
			case key == "set":
				h.Added, d = w.add(h), 0
			case key == "election" && r.IntN(3) == 0 || r.IntN(400) == 0:
				d = UpTo(r, TTL*3/2)
			}
			w.Keep(h, l, d, ctx.Done())
		})
		time.Sleep(UpTo(r, w.Think))
	}
}

// tightly returns a workload that never pauses between leases. It yields or sleeps
// while it holds one, which gives a second holder time to show itself.
func tightly(keys []string) Turn {
	return func(ctx context.Context, w *Worker, r *rand.Rand) {
		granted := w.withLease(ctx, keys[r.IntN(len(keys))], r, func(h *Hold, l *dsync.Lease) {
			d := time.Duration(0)
			if runtime.Gosched(); r.IntN(4) == 0 {
				d = UpTo(r, time.Millisecond)
			}
			w.Keep(h, l, d, nil)
		})
		if !granted { // or it would spin while the store is down
			time.Sleep(time.Millisecond)
		}
	}
}

// flood is a workload for so many goroutines that the store falls behind.
func flood(ctx context.Context, w *Worker, r *rand.Rand) {
	tightly([]string{fmt.Sprint("mutex/flood", r.IntN(1000))})(ctx, w, r)
}

// withLease calls use if it gets a lease on key, and reports whether it did.
func (w *Worker) withLease(ctx context.Context, key string, r *rand.Rand, use func(*Hold, *dsync.Lease)) bool {
	h := w.NewHold(key)
	l, err := w.acquire(ctx, h, r)
	if w.Expect(err); err != nil {
		return false
	}
	h.Grant(l)
	use(h, l)
	_ = l.Release() // the checks see what comes of it
	return true
}

func (w *Worker) acquire(ctx context.Context, h *Hold, r *rand.Rand) (*dsync.Lease, error) {
	if r.IntN(8) == 0 { // giving up races with everything else
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, UpTo(r, 20*time.Millisecond))
		defer cancel()
	}
	try := r.IntN(8) == 0
	var options []dsync.Option
	if strings.Contains(h.Key, HotMark) { // or all tight loops would soon be waiting behind one crashed holder
		options = append(options, dsync.WithMaxWait(UpTo(r, 200*time.Millisecond)))
	}
	switch kind, _, _ := strings.Cut(h.Key, "/"); {
	case kind == "election":
		return dsync.NewElection(w.Client, h.Key).Campaign(ctx, fmt.Sprint(h.ID))
	case kind == "semaphore":
		h.Weight, h.Limit = 1+r.Int64N(2), 3+int64(w.Worker%2)
		if try {
			return dsync.NewSemaphore(w.Client, h.Key, h.Limit, options...).TryAcquire(ctx, h.Weight)
		}
		return dsync.NewSemaphore(w.Client, h.Key, h.Limit, options...).Acquire(ctx, h.Weight)
	case kind == "rw" && r.IntN(3) > 0:
		if h.Limit = dsync.Unlimited; try {
			return dsync.NewRWMutex(w.Client, h.Key, options...).TryAcquireRead(ctx)
		}
		return dsync.NewRWMutex(w.Client, h.Key, options...).AcquireRead(ctx)
	case try:
		return dsync.NewMutex(w.Client, h.Key, options...).TryAcquire(ctx)
	}
	return dsync.NewMutex(w.Client, h.Key, options...).Acquire(ctx)
}
