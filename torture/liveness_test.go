//go:build unix

package torture

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/torture/worker"
)

// keys returns those on which there must be work.
func (r *run) keys() []string {
	var keys []string
	if r.orders.Load.Heavy() {
		keys = append(keys, worker.HotMark)
	}
	for i := range workers {
		keys = append(keys, worker.Orders{Worker: i, LocksOnly: r.orders.LocksOnly}.LockKeys()...)
	}
	if !r.orders.Plain {
		keys = append(keys, worker.GateKey, worker.OncePrefix, jobKey, shardPrefix)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// awaitWork returns the keys on which there is still none after limit.
func (r *run) awaitWork(limit time.Duration) []string {
	for start, keys := worker.Now(), r.keys(); ; time.Sleep(20 * time.Millisecond) {
		late := worker.Now() > start+limit
		if keys = r.history.idle(keys, start); len(keys) == 0 || late {
			return keys
		}
	}
}

// checkForOrphans has the workers rest, with their sessions alive, until the
// store has no claim.
func (r *run) checkForOrphans(healed time.Duration) {
	everyone := []int{0, 1, 2, 3}
	r.tell("rest", everyone...)
	defer r.tell("work", everyone...)
	var left []string
	for late := false; !late; time.Sleep(100 * time.Millisecond) {
		late = worker.Now() > healed+2*ttl
		if left = r.claims(); len(left) == 0 {
			return
		}
	}
	r.violate("two TTLs after healing, the store still has %v", left)
}

func (r *run) claims() (found []string) {
	c, err := dsync.Open(r.t.Context(), r.url, dsync.WithTTL(ttl), dsync.WithLogger(zap.NewNop()))
	if err != nil {
		return []string{err.Error()}
	}
	defer c.Close()
	for key, err := range c.Keys(r.t.Context(), "") {
		if err != nil {
			return []string{err.Error()}
		}
		claims, _ := c.Inspect(r.t.Context(), key)
		found = append(found, fmt.Sprintf("%s: %+v", key, claims))
	}
	return found
}

func (r *run) violate(format string, args ...any) {
	r.violations = append(r.violations, "liveness: "+fmt.Sprintf(format, args...))
}
