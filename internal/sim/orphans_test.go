package sim

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// auditClaims looks into the store at intervals until stop is called. Afterwards
// it checks that each claim it saw had a reason to be there.
func (w *world) auditClaims() (stop func()) {
	ctx, cancel := context.WithCancel(background)
	var auditing sync.WaitGroup
	auditing.Go(func() {
		for sleep(ctx, w.ttl/8) {
			now := w.now()
			keys, _ := w.server.admin.Keys(ctx, "") // it cannot fail
			for _, key := range keys {
				queue := w.server.queue(key)
				w.afterwards(func() {
					counts := make(map[*client]int)
					for _, e := range queue {
						claim := w.server.claims[e.Seq]
						if c := claim.session.client; now-claim.arrived >= w.ttl/2 || !c.mayRequeue(key, now) {
							counts[c]++
						}
					}
					for c, n := range counts {
						c.checkClaims(key, n, now)
					}
				})
			}
		}
	})
	return func() {
		cancel()
		auditing.Wait()
	}
}

// mayRequeue reports whether the client has a campaign with a priority on key, or a worker that may
// want the shard with that key. Such a call can leave the queue and join it again, so it can have a
// new claim while its last is being removed.
func (c *client) mayRequeue(key string, at time.Duration) bool {
	return slices.ContainsFunc(c.calls, func(call *call) bool {
		return call.began <= at && call.over >= at &&
			(call.priority > 0 && slices.Contains(call.keys, key) || call.style == serves && strings.HasPrefix(key, "dsync.shards/"))
	})
}

// checkClaims judges the n claims that the client had on key at that time.
func (c *client) checkClaims(key string, n int, at time.Duration) {
	w := c.w
	if expired := c.closed + w.ttl + c.link.rtt; at > expired {
		if !slices.ContainsFunc(c.link.delays, func(s span) bool { return s.overlaps(at-w.ttl, at) }) {
			w.fail(noOrphans, at, c, key, "%s stopped at %v, and still has %d claims on %q", c, c.closed, n, key)
		}
		return
	}
	since := at - w.askedTTL/2 - 2*c.link.rtt
	if at >= c.closed || !c.link.reachable(since, at) || c.link.slowIn(at-c.link.rtt, at) {
		return
	}
	// A key that no call names is one that dsync made for itself.
	derived := !slices.ContainsFunc(w.calls, func(call *call) bool { return slices.Contains(call.keys, key) })
	users := filter(c.calls, func(call *call) bool {
		switch {
		case strings.HasPrefix(key, "dsync.priority/"):
			return call.priority > 0 && call.began <= at && call.over >= since
		case strings.HasPrefix(key, "dsync.shards/"):
			return call.style == serves && call.began <= at && call.over >= since
		case derived:
			return call.rated && call.began <= at && call.over >= since-longestHang
		}
		return call.weight > 0 && call.began <= at && call.over >= since && slices.Contains(call.keys, key)
	})
	if n > len(users) {
		w.fail(noOrphans, at, c, key, "%s has %d claims on %q, but only %d calls have needed one since %v", c, n, key, len(users), since)
	}
}
