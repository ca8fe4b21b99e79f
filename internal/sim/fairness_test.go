package sim

import "time"

// plain reports whether the call waits in one queue from its start to its grant,
// so that its times show its place there.
func (c *call) plain() bool {
	return c.weight > 0 && c.steps == 0 && c.style != blocks && !c.rough && !c.mayBeInvalid
}

func (w *world) checkFairness() {
	byKey := make(map[string][]*call)
	for _, c := range filter(w.calls, (*call).plain) {
		if len(c.holdings) > 0 {
			for _, earlier := range byKey[c.key()] {
				if earlier.began < c.began && earlier.waited > c.waited {
					c.checkOvertaking(earlier)
				}
			}
		}
		c.checkPlaceKept()
		byKey[c.key()] = append(byKey[c.key()], c)
	}

	firstGrant := make(map[int64]time.Duration)
	for _, h := range filter(w.holdings, func(h *holding) bool { return h.token != 0 && h.plain() }) {
		first, seen := firstGrant[seqOf(h.token)]
		switch {
		case handedOn(h.token) && (w.handoff == 0 || h.valued):
			h.fail(fair, h.granted, "was handed on where hand-off is not allowed")
		case !seen:
			firstGrant[seqOf(h.token)] = h.granted
		case h.granted-first > w.handoff:
			h.fail(fair, h.granted, "was handed on %v after the grant", h.granted-first)
		}
	}
}

// checkOvertaking judges c, which began after earlier and was granted before it.
func (c *call) checkOvertaking(earlier *call) {
	if c.client == earlier.client {
		if earlier.waited > earlier.began+promptly { // until then it may be busy with its own request
			c.fail(fair, c.waited, "overtook %v in their client's queue", earlier)
		}
		return
	}
	// Between clients the order is that of reaching the store. A call that shares
	// its client's queue can get there late, or inherit an earlier claim. So can one that
	// waits for the removal of a claim that another call has just given up.
	ttl := c.w.ttl
	if earlier.style == waits && earlier.maxWait > 0 && conflict(c, earlier) && c.began > earlier.link.connected(earlier.began)+2*earlier.link.rtt &&
		earlier.waited > c.waited+2*earlier.link.rtt && earlier.link.healthy(earlier.began-ttl, earlier.waited) &&
		earlier.alone(earlier.began-2*earlier.link.rtt, c.waited) && c.alone(c.began, c.waited) &&
		c.w.server.evictions(earlier.client, c.key(), earlier.began, c.waited) == 0 {
		c.fail(fair, c.waited, "overtook %v, which reached the store first", earlier)
	}
}

// checkPlaceKept checks that a call on a steady link needed only one claim.
func (c *call) checkPlaceKept() {
	if c.waited-c.began < c.w.ttl/4 || !c.link.steady(c.began, c.waited) || !c.alone(c.began-c.w.ttl, c.waited) {
		return
	}
	claims := 0
	for _, claim := range c.w.server.claims {
		if claim.session.client == c.client && claim.Key == c.key() && claim.arrived >= c.began && claim.arrived < c.waited {
			if claims++; claim.evicted != never {
				return
			}
		}
	}
	if claims > 1 {
		c.fail(ridesOut, c.waited, "lost its place: it made %d claims", claims)
	}
}
