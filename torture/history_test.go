//go:build unix

package torture

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsync-go/dsync"
)

// now reads a monotonic clock that all processes of the host share.
func now() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts)
	return time.Duration(ts.Nano())
}

// A Hold is a lease as its holder saw it. A worker reports it on the grant and
// again as it lasts, so that being killed loses little.
type Hold struct {
	ID            string
	Worker        int
	Key           string
	Weight, Limit int64
	Token         dsync.Token
	Granted       time.Duration // read after the acquire returned
	Confirmed     time.Duration // read before the lease last said that it was held; 0 if it never did
	Added         bool          // the set has acknowledged adding ID
}

// A Fault is something that the nemesis did.
type Fault struct {
	Name          string
	Began, Healed time.Duration
	Forgetful     bool // the store's guarantees let it forget holders
}

// covers reports whether h was granted while the store may have been forgetful.
func (f Fault) covers(h Hold) bool {
	return f.Forgetful && h.Granted >= f.Began && h.Granted <= f.Healed+ttl
}

// A history is what has been reported so far.
type history struct {
	mu     sync.Mutex // guards the rest
	Holds  []Hold
	Faults []Fault
	index  map[string]int  // into Holds, by ID
	latest map[string]Hold // by key, the last confirmed
}

func newHistory() *history {
	return &history{index: make(map[string]int), latest: make(map[string]Hold)}
}

func (h *history) record(hold Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i, ok := h.index[hold.ID]; ok {
		h.Holds[i] = hold
	} else {
		h.index[hold.ID] = len(h.Holds)
		h.Holds = append(h.Holds, hold)
	}
	if hold.Confirmed > h.latest[hold.Key].Confirmed {
		h.latest[hold.Key] = hold
	}
}

// idle returns the keys on which no work has resumed since t. Work is a new
// grant, or an old lease that has been renewed.
func (h *history) idle(keys []string, t time.Duration) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		last := h.latest[key]
		return last.Granted > t || last.Confirmed > t+ttl
	})
}

func (h *history) countFaults() map[string]int {
	counts := make(map[string]int)
	for _, f := range h.Faults {
		counts[f.Name]++
	}
	return counts
}
