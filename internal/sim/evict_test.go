package sim

import "github.com/dsync-go/dsync"

// evictions evicts recent leases, which may have ended, and waiters.
func evictions(w *world) func(*actor) {
	return func(a *actor) {
		var key string
		var token dsync.Token
		w.locked(func() {
			if len(w.holdings) > 0 {
				h := pick(a.dice, w.holdings[max(0, len(w.holdings)-3):]...)
				key, token = h.key, h.token
			}
		})
		if token != 0 && a.dice.oneIn(3) {
			if claims := inspect(a, key); len(claims) > 0 {
				token = pick(a.dice, claims...).Token
			}
		}
		if token == 0 {
			return
		}
		existed := w.server.has(key, token) || w.store == recordStore && w.server.shelf.lingers(key, seqOf(token))
		c := a.call(method{name: "Evict", style: asks, keys: []string{key}}, func(in args) error { return a.Evict(in.ctx, in.key, token) })
		if (c.result.ok() || c.result.is(dsync.ErrStaleToken)) && w.server.has(key, token) {
			c.fail(evicting, c.ended, "returned %v, but claim %d is still in the store", c.result, seqOf(token))
		}
		w.afterwards(func() {
			if c.result.ok() && !existed && c.link.healthy(c.began, c.ended) {
				c.fail(evicting, c.ended, "returned nil for claim %d, which had already gone", seqOf(token))
			}
		})
	}
}
