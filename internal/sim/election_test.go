package sim

import (
	"iter"
	"slices"

	"github.com/dsync-go/dsync"
)

const electionKey = "election"

func elections(w *world) func(*actor) {
	priorities := pick(w.dice, []int{0}, []int{0, 1, 2, 2, 3}, []int{1, 2, 2, 3})
	return func(a *actor) {
		m := candidacy("Election.Campaign", waits, pick(a.dice, priorities...))
		election := func(in args) *dsync.Election {
			return dsync.NewElection(a.Client, in.key, append(in.opts, m.rank()...)...)
		}
		switch a.dice.below(6) {
		case 0, 1:
			a.acquire(m, func(in args) (*dsync.Lease, error) { return election(in).Campaign(in.ctx, a.name) })
		case 2, 3:
			m.name, m.repeats = "Election.Run", true
			a.do(m, func(in args, fn task) error { return election(in).Run(in.ctx, a.name, fn) })
		case 4:
			var leader dsync.Leader
			c := a.call(method{name: "Election.Leader", style: asks, keys: m.keys}, func(in args) (err error) {
				leader, err = election(in).Leader(in.ctx)
				return err
			})
			if c.result.ok() || c.result.is(dsync.ErrNoLeader) {
				w.afterwards(func() { c.checkMembers(observing, listOf(leader), c.began, c.ended) })
			}
		default:
			a.observe(observing, "Election.Observe", electionKey, func(in args) iter.Seq2[[]dsync.Member, error] {
				return func(yield func([]dsync.Member, error) bool) {
					election(in).Observe(in.ctx)(func(l dsync.Leader, err error) bool { return yield(listOf(l), err) })
				}
			})
		}
	}
}

// listOf returns a leader as a group of one, and a vacancy as an empty group.
func listOf(l dsync.Leader) []dsync.Member {
	if l == (dsync.Leader{}) {
		return nil
	}
	return []dsync.Member{dsync.Member(l)}
}

// candidacy describes a method that campaigns.
func candidacy(name string, s style, priority int) method {
	m := exclusive(name, s, electionKey)
	if m.valued, m.priority = true, priority; priority > 0 {
		m.steps = 3 // it joins the candidates, and reads them before and after its grant
	}
	return m
}

// rank returns the options for the method's priority, so that dsync sees -1, 0 and 1 too.
func (m method) rank() []dsync.Option {
	if m.priority == 0 {
		return nil
	}
	return []dsync.Option{dsync.WithPriority(m.priority - 2)}
}

// checkPreemption checks that a leader was preempted only for a higher priority.
func (h *holding) checkPreemption() {
	at := h.preempted
	if at == never || h.movable {
		return
	}
	if h.priority == 0 || !slices.ContainsFunc(h.w.calls, func(rival *call) bool {
		// A rival is still listed, or thought to be, for a while after it has gone.
		lingers := answerLimit
		if from := min(rival.over, at) - h.w.ttl; !rival.link.healthy(from, at) || !h.link.healthy(from, at) || rival.closing <= at || rival.rough {
			lingers = longestHang + 3*h.w.askedTTL
		}
		return rival.priority > h.priority && rival.began <= at && at <= rival.over+lingers
	}) {
		h.fail(ranking, at, "was preempted, though nobody outranked its priority %d", h.priority)
	}
}
