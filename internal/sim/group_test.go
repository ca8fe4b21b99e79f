package sim

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

const groupKey = "group"

func groups(w *world) func(*actor) {
	return func(a *actor) {
		group := func(in args) *dsync.Group { return dsync.NewGroup(a.Client, in.key, in.opts...) }
		switch a.dice.below(5) {
		case 0, 1, 2:
			m := shared("Group.Join", waits, groupKey)
			m.valued = true
			a.acquire(m, func(in args) (*dsync.Lease, error) { return group(in).Join(in.ctx, a.name) })
		case 3:
			var members []dsync.Member
			c := a.call(method{name: "Group.Members", style: asks, keys: []string{groupKey}}, func(in args) (err error) {
				members, err = group(in).Members(in.ctx)
				return err
			})
			if c.result.ok() {
				w.afterwards(func() { c.checkMembers(membership, members, c.began, c.ended) })
			}
		default:
			a.observe(membership, "Group.Observe", groupKey, func(in args) iter.Seq2[[]dsync.Member, error] {
				return group(in).Observe(in.ctx)
			})
		}
	}
}

// checkMembers checks that seen is who held c's key at some moment in that time.
func (c *call) checkMembers(p promise, seen []dsync.Member, from, to time.Duration) {
	w := c.w
	for _, h := range w.heldThroughout(c.key(), from, to) {
		if !slices.ContainsFunc(seen, func(m dsync.Member) bool { return m.Token == h.token }) {
			c.fail(p, to, "saw %+v, which lacks %v", seen, h)
		}
	}
	for _, m := range seen {
		claim := w.server.claims[seqOf(m.Token)]
		if claim == nil || claim.session.client.owner != m.Owner || !claim.had(m.Value, from, to) || claim.removed < from {
			c.fail(p, to, "saw %+v, which the store did not have since %v", m, from)
		}
	}
	if !slices.IsSortedFunc(seen, func(a, b dsync.Member) int { return cmp.Compare(a.Token, b.Token) }) {
		c.fail(p, to, "saw %+v, which is not oldest first", seen)
	}
}
