//go:build unix

package torture

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/torture/worker"
)

// A Hold is a lease as its holder saw it.
type Hold = worker.Hold

// A Fault is something that the nemesis did.
type Fault struct {
	Name          string
	Began, Healed time.Duration
	Forgetful     bool // the store's guarantees let it forget holders
}

// touches reports whether the store may have been forgetful at any time in a span.
func (f Fault) touches(from, to time.Duration) bool {
	return f.Forgetful && to >= f.Began && from <= f.Healed+ttl
}

// covers reports whether h was granted while the store may have been forgetful.
func (f Fault) covers(h Hold) bool { return f.touches(h.Granted, h.Granted) }

// mayForget reports whether any of faults touches a span.
func mayForget(faults []Fault, from, to time.Duration) bool {
	return slices.ContainsFunc(faults, func(f Fault) bool { return f.touches(from, to) })
}

// A history is what has been reported so far.
type history struct {
	total *atomic.Int64 // counts the holds, with those of other histories

	mu     sync.Mutex // guards the rest
	Holds  []Hold
	Faults []Fault
	index  map[uint64]int  // into Holds, by ID
	latest map[string]Hold // by workload, the last confirmed
}

func newHistory() *history {
	return &history{total: new(atomic.Int64), index: make(map[uint64]int), latest: make(map[string]Hold)}
}

func (h *history) record(hold Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i, ok := h.index[hold.ID]; ok {
		h.Holds[i] = hold
	} else {
		h.index[hold.ID] = len(h.Holds)
		h.Holds = append(h.Holds, hold)
		h.total.Add(1)
	}
	key := workload(hold.Key)
	if hold.Confirmed > h.latest[key].Confirmed {
		h.latest[key] = hold
	}
}

// workload returns the name under which key counts for liveness. Keys that workers
// choose among count as one, since any of them may go unchosen. So do the shards:
// each must have an owner only once the members settle, and these never do.
func workload(key string) string {
	for _, mark := range []string{worker.OncePrefix, worker.HotMark, shardPrefix} {
		if strings.Contains(key, mark) {
			return mark
		}
	}
	return key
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

// countGrants returns how many claims the store granted. The other leases were
// handed on within a client.
func (h *history) countGrants() int {
	type grant struct {
		key string
		seq int64
	}
	grants := make(map[grant]bool)
	for _, hold := range h.Holds {
		grants[grant{hold.Key, engine.Seq(int64(hold.Token))}] = true
	}
	return len(grants)
}
