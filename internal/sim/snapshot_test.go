package sim

import (
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

// snapshot checks Snapshot against the record of the client's calls and leases.
// What happens at the same instant may be in it or not.
func (a *actor) snapshot() {
	w, s, at := a.w, a.Snapshot(), a.w.now()
	if a.rough { // its hooks come between a grant and the record of it
		return
	}
	// Only tokens and times are kept, since the keys must be garbage collected.
	type sighting struct {
		key   string
		token dsync.Token
		since time.Duration
	}
	sightings := func(list []dsync.Activity) (seen []sighting) {
		for _, x := range list {
			seen = append(seen, sighting{string([]byte(x.Key)), x.Token, x.Since.Sub(w.start)})
		}
		return seen
	}
	held, waiting := sightings(s.Held), sightings(s.Waiting)
	w.afterwards(func() {
		fail := func(key, format string, args ...any) { w.fail(snapshotting, at, a.client, key, format, args...) }
		all := slices.Concat(waiting, held)
		for _, c := range a.calls {
			c.checkListed(at, slices.ContainsFunc(all, func(x sighting) bool {
				return slices.Contains(c.keys, x.key) && x.since >= c.began
			}))
			for _, h := range c.holdings {
				i := slices.IndexFunc(held, func(x sighting) bool { return x.key == h.key && x.token == h.token })
				switch direct := len(c.keys) == 1 && c.steps == 0; {
				case h.token == 0:
				case i < 0 && h.granted < at && min(h.ended, h.released) > at:
					fail(h.key, "the snapshot lacks %v", h)
				case i >= 0 && (h.lost < at || h.released < at && c.over < at):
					fail(h.key, "the snapshot has %v, which has ended", h)
				case i >= 0 && direct && held[i].since != h.granted:
					fail(h.key, "the snapshot has %v since %v, but it was granted at %v", h, held[i].since, h.granted)
				}
			}
		}
		for _, x := range waiting {
			listed := filter(waiting, func(y sighting) bool { return y.key == x.key })
			running := filter(a.calls, func(c *call) bool { return slices.Contains(c.keys, x.key) && c.began <= at && c.ended >= at })
			if len(listed) > len(running) {
				fail(x.key, "the snapshot has %d waiters, but only %d calls are running", len(listed), len(running))
			}
		}
	})
}

// checkListed checks that a call which waited for a lease at that time was in the
// snapshot.
func (c *call) checkListed(at time.Duration, listed bool) {
	plain := c.weight > 0 && len(c.keys) == 1 && c.steps == 0 && !c.rated
	if plain && !listed && c.began < at && at < c.waited && c.link.healthy(c.began, at) && c.closing > at {
		c.fail(snapshotting, at, "was waiting, but the snapshot lacks it")
	}
}
