package sim

import "time"

// holdEnds returns the earliest time at which WithMaxHold may end the lease.
func (h *holding) holdEnds() time.Duration {
	if h.rough { // its own code can run between getting the lease and the record of it
		return h.began + h.maxHold
	}
	return h.granted + h.maxHold
}

// watchHold checks that WithMaxHold ends the lease on time, and frees the key a
// tenth of the TTL later. checkLoss and checkLead check that neither comes early.
func (h *holding) watchHold() {
	w, due := h.w, h.granted+h.maxHold
	time.AfterFunc(h.maxHold+w.ttl/10+h.link.rtt+promptly, func() {
		now, stored := w.now(), w.server.has(h.key, h.token)
		w.afterwards(func() {
			switch {
			case h.released <= due || h.closed <= now:
			case h.ended > due:
				h.fail(holdLimit, due, "outlasted WithMaxHold(%v)", h.maxHold)
			case stored && h.link.healthy(due, now):
				h.fail(holdLimit, now, "still has its claim, though WithMaxHold ended it at %v", due)
			}
		})
	})
}
