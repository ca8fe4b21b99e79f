//go:build unix

package worker

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsync-go/dsync"
)

// Now reads a monotonic clock that all processes of the host share.
func Now() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts)
	return time.Duration(ts.Nano())
}

// A Hold is a lease as its holder saw it. A worker reports a long one again as it
// lasts, so that being killed loses little.
type Hold struct {
	ID            uint64
	Worker        int
	Key           string
	Weight, Limit int64
	Token         dsync.Token
	Asked         time.Duration // read before a gate's acquire was called
	Granted       time.Duration // read after the acquire returned
	Confirmed     time.Duration // read before the lease last said that it was held; 0 if it never did
	Added         bool          // the set has acknowledged adding ID
	Run           bool          // it is a run of a Once or a Job
	Due           int64         // of a Job's run, in Unix ns
	Succeeded     bool          // the run's success is known to have been recorded
}

// NewHold returns an exclusive hold on key that has not been granted yet.
func (w *Worker) NewHold(key string) *Hold {
	return &Hold{ID: uint64(w.Process)<<32 | w.holds.Add(1), Worker: w.Worker, Key: key, Weight: 1, Limit: 1}
}

// Grant notes that h has been granted as l.
func (h *Hold) Grant(l *dsync.Lease) {
	h.Granted, h.Token = Now(), l.Token()
	h.confirm(l)
}

// confirm extends h to the present unless l has been lost. A lease that dsync has
// released under a running callback still counts, so that the overlap shows.
func (h *Hold) confirm(l *dsync.Lease) (held bool) {
	t := Now()
	if errors.Is(l.Err(), dsync.ErrLost) {
		return false
	}
	h.Confirmed = t
	return true
}

// Keep extends h for d, or until l is lost or stop is closed, and reports it.
func (w *Worker) Keep(h *Hold, l *dsync.Lease, d time.Duration, stop <-chan struct{}) {
	const step = 10 * time.Millisecond
	defer w.Report(h)
	reported := time.Duration(0)
	for end := Now() + d; h.confirm(l) && h.Confirmed < end; time.Sleep(min(end-h.Confirmed, step)) {
		select {
		case <-stop:
			return
		default:
		}
		if d > step && h.Confirmed > reported+10*step {
			reported = h.Confirmed
			w.Report(h)
		}
	}
}
