package sim

import (
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

func (w *world) checkLeases() {
	byKey := make(map[string][]*holding)
	for _, h := range w.holdings {
		h.checkLoss()
		h.checkPreemption()
		h.checkToken(byKey[h.key])
		h.checkExclusion(byKey[h.key])
		byKey[h.key] = append(byKey[h.key], h)
	}
}

// evicted returns when the lease's claim was evicted. The sync methods show no
// token, so for them any eviction from their client counts.
func (h *holding) evicted() time.Duration {
	if claim := h.w.server.claims[seqOf(h.token)]; claim != nil {
		return claim.evicted
	}
	if h.w.server.evictions(h.client, h.key, h.began-h.w.ttl, h.released) > 0 {
		return h.began
	}
	return never
}

// safeUntil reports whether nothing can have taken the lease away by then. After
// Shutdown has returned, the last renewal still lasts for a while.
func (h *holding) safeUntil(t time.Duration) bool {
	return h.evicted() > t && t < h.holdEnds() && h.link.steady(h.began, t) && (t <= h.closed || t < h.closed+h.w.ttl/3 && h.link.sound(h.began-h.w.ttl, t))
}

// reliedOn reports whether the holder could count on the lease at that time, or
// had been told of its loss less than lead before.
func (h *holding) reliedOn(t, lead time.Duration) bool {
	switch {
	case !h.valid || h.evicted() <= t:
		return false
	case h.token == 0, h.lost == never && min(h.closing, h.preempted) <= t: // it cannot be told of a loss
		return h.safeUntil(t)
	}
	return t < h.lost+lead
}

func conflict(a, b *call) bool { return a.weight+b.weight > min(a.limit, b.limit) }

// checkExclusion applies the grant rule to h and the leases held at its grant.
func (h *holding) checkExclusion(earlier []*holding) {
	if !h.reliedOn(h.granted, 0) {
		return
	}
	for _, lead := range []time.Duration{0, h.w.ttl / 10} {
		others := filter(earlier, func(o *holding) bool { return o.releaseStep > h.grantStep && o.reliedOn(h.granted, lead) })
		weight, limit := h.weight, h.limit
		for _, o := range others {
			weight, limit = weight+o.weight, min(limit, o.limit)
		}
		switch {
		case weight <= limit:
			continue
		case slices.ContainsFunc(others, func(o *holding) bool { return o.lost != never || !o.link.steady(o.began, h.granted) }):
			h.fail(toldFirst, h.granted, "was granted before one of %v had known of its loss for a tenth of the TTL", others)
		case slices.ContainsFunc(others, func(o *holding) bool { return o.closing <= h.granted }):
			h.fail(shuttingDown, h.granted, "was granted because Shutdown freed one of %v", others)
		default:
			h.fail(exclusion, h.granted, "was granted beside %v: a weight of %d with a limit of %d", others, weight, limit)
		}
		return
	}
}

// checkLead runs just under a tenth of the TTL after the holder was told of a loss.
// Whether or not anyone waits for the key, the claim must still keep them out.
func (h *holding) checkLead() {
	now, stored := h.w.now(), h.w.server.has(h.key, h.token)
	h.w.afterwards(func() {
		if !stored && h.released > now && h.evicted() > now {
			h.fail(toldFirst, now, "had its claim gone less than a tenth of the TTL after it was told")
		}
	})
}

func (h *holding) checkToken(earlier []*holding) {
	if h.token == 0 {
		return
	}
	for _, o := range earlier {
		if o.token == h.token || o.token > h.token && conflict(o.call, h.call) && h.reliedOn(h.granted, 0) {
			h.fail(fencing, h.granted, "came after %v, and has no greater token", o)
			return
		}
	}
}

// checkLoss checks that a lease was lost only with reason, and in time if it was evicted.
func (h *holding) checkLoss() {
	evicted := h.evicted()
	if h.lost != never && evicted > h.lost && h.lost < h.holdEnds() && h.link.steady(h.granted-h.slowness(), h.lost) && h.lost < h.closed {
		h.fail(ridesOut, h.lost, "was lost, though no outage lasted a third of the TTL")
	}
	due := max(evicted, h.granted) + h.w.ttl/2 + h.link.rtt
	if h.token != 0 && evicted != never && min(h.ended, h.released) > due && h.link.healthy(evicted, due) {
		h.fail(evicting, due, "was evicted at %v, and has not been told", evicted)
	}
}

// slowness is how long before the caller got the lease it may have been granted.
func (h *holding) slowness() time.Duration {
	if h.rough || h.steps > 0 {
		return h.granted - h.began
	}
	return 0
}

// handedOn reports whether a lease was passed on within a client.
func handedOn(t dsync.Token) bool { return t&255 != 0 }
