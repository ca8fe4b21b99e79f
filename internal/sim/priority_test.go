package sim

import "slices"

// checkLeader checks that a settled election has one leader, whom nobody outranks.
func (f *fleet) checkLeader() bool {
	running, held := f.running(), f.held()
	if len(held) != min(1, len(running)) {
		f.fail(ranking, "%d candidates have settled on the leaders %v", len(running), held)
		return false
	}
	for _, k := range running {
		if t := held[0]; t.priority > 0 && k.priority > t.priority {
			f.fail(ranking, "%v has priority %d, while %s waits with %d", t, t.priority, k.actor, k.priority)
			return false
		}
	}
	return true
}

// checkSuccession checks that the lead moved once if it had to, and otherwise not at all.
func (f *fleet) checkSuccession(c change) {
	want := 1
	if slices.ContainsFunc(c.before, func(t *tenure) bool {
		return t.worker != c.leaver && (c.newcomer == nil || t.priority == 0 || c.newcomer.priority <= t.priority)
	}) {
		want = 0
	}
	if len(c.started) != want {
		f.fail(ranking, "after the change at %v the lead went from %v to %v, and should have moved %d times", c.at, c.before, c.started, want)
	}
}
