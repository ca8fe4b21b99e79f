package sim

import (
	"context"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// spends reports whether the store carries out the steps of a rate by itself.
func (p plan) spends() bool { return !p.hidden && !p.clockless }

// A spender is a session that offers [backend.Spender] over its link.
type spender struct {
	transparent
	session *session
}

func (sp spender) Spend(ctx context.Context, steps []backend.Step) ([]backend.Outcome, error) {
	s := sp.session
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Key = strings.Clone(steps[i].Key)
	}
	inner, _ := backend.As[backend.Spender](s.w.server.admin)
	return send(ctx, s.link, steps[0].Key, "Spend", func(context.Context) (outcomes []backend.Outcome, _ error) {
		for _, step := range steps {
			var o backend.Outcome
			s.w.server.changeRate(step.Key, func() {
				one, _ := inner.Spend(background, []backend.Step{step}) // it cannot fail
				o = one[0]
				s.w.server.steps = append(s.w.server.steps, landedStep{s.w.now(), s.client, step, o.Taken})
			})
			s.client.note(step.Key, "  store: %s %v, %d of %d times: full in %v", stepNames[step.Action], step.Cost, o.Taken, step.Count, time.Duration(o.Full-o.Now))
			outcomes = append(outcomes, o)
		}
		return outcomes, nil
	})
}

var stepNames = map[backend.Action]string{
	backend.Look: "Look", backend.Take: "Take", backend.Give: "Give", backend.Undo: "Undo", backend.Pause: "Pause", backend.Reset: "Reset",
}

// shifted moves a moment in Unix ns. 0 stands for none.
func shifted(moment int64, by time.Duration) int64 {
	if moment == 0 {
		return 0
	}
	return moment + int64(by)
}

func isRateCell(name string) bool {
	return strings.HasPrefix(name, backend.RateCell) || strings.HasPrefix(name, backend.NoteCell)
}

// cellShift returns what the link adds to the moments in a rate's cells on their way
// to the store, and takes off on their way back. On a store without a clock, that
// makes the client's clock fast. On any other, it takes off the world's offset.
func (l *link) cellShift() time.Duration {
	if l.w.clockless {
		return l.skew
	}
	return -l.w.offset
}

// shiftCell moves the moments in the value of a rate's cell.
func shiftCell(value string, by time.Duration) string {
	fields := strings.Split(value, " ")
	for _, i := range []int{1, 3, 4} { // Full, Written and Paused
		if i < len(fields) {
			moment, _ := strconv.ParseInt(fields[i], 10, 64)
			fields[i] = strconv.FormatInt(shifted(moment, by), 10)
		}
	}
	return strings.Join(fields, " ")
}

// A landedStep is a step that a store which spends has carried out.
type landedStep struct {
	at     time.Duration
	client *client
	backend.Step
	taken int
}

// checkRefunds checks that no client sent the store more refunds than it was owed.
// The model alone would miss many, since a lost reply can also spend twice.
func (m *meter) checkRefunds() {
	type debt struct {
		client   *client
		interval time.Duration
		credit   time.Duration // the cost of an Adjust, or 0 for unused tokens
	}
	owed := make(map[debt]time.Duration)
	for _, u := range m.uses {
		interval := u.rate.Per / time.Duration(u.rate.N)
		if cost := interval * time.Duration(u.n); u.action == credit {
			owed[debt{u.client, interval, cost}] += cost
		} else if u.admitted() {
			owed[debt{u.client, interval, 0}] -= cost
		}
	}
	for _, s := range filter(m.w.server.steps, func(s landedStep) bool { return s.Key == m.key }) {
		switch s.Action {
		case backend.Take:
			owed[debt{s.client, s.Interval, 0}] += s.Cost * time.Duration(s.taken)
		case backend.Undo:
			owed[debt{s.client, s.Interval, 0}] -= s.Cost
		case backend.Give:
			owed[debt{s.client, s.Interval, s.Cost}] -= s.Cost
		default:
		}
	}
	for d, left := range owed {
		if left < 0 && m.w.spends() {
			m.w.fail(refundedOnce, m.w.now(), d.client, m.key, "%s gave back %d tokens of %q too many", d.client, -left/d.interval, m.key)
		}
	}
}

// A storedRate says that from one time on, the store had the bucket full again at another.
type storedRate struct {
	at, full time.Duration
	latest   time.Duration // later than full if only the note has a pause
	lags     bool          // the note describes another state
}

// changeRate calls change, and records what the store then holds for the rate.
func (s *server) changeRate(key string, change func()) {
	w := s.w
	w.locked(func() {
		change()
		cell, _ := s.admin.Load(background, backend.RateCell+key) // it cannot fail
		note, _ := s.admin.Load(background, backend.NoteCell+key)
		full, _ := strconv.ParseInt(strings.TrimPrefix(cell.Value, "1 "), 10, 64)
		noted := backend.ParseNote(note.Value)
		for _, m := range filter(w.meters, func(m *meter) bool { return m.key == key }) {
			held := storedRate{at: w.now(), full: time.Unix(0, full).Sub(w.start), lags: full != 0 && noted.Full != full}
			if held.latest = held.full; noted.Paused > noted.Written {
				r := m.rates[0]
				held.latest = max(held.full, time.Unix(0, noted.Paused).Sub(w.start)+refill(r, float64(r.Burst)))
			}
			m.stored = append(m.stored, held)
		}
	})
}

// storedIn calls f for each stretch of that time in which the store held one value.
func (m *meter) storedIn(from, to time.Duration, f func(during span, held storedRate)) {
	i := sort.Search(len(m.stored), func(i int) bool { return m.stored[i].at >= from })
	held := storedRate{full: -never, latest: -never}
	if i > 0 {
		held = m.stored[i-1]
	}
	for ; i < len(m.stored) && m.stored[i].at <= to; i++ {
		f(span{from, m.stored[i].at}, held)
		from, held = m.stored[i].at, m.stored[i]
	}
	f(span{from, to}, held)
}

// storedRange returns the fewest and the most tokens that the store had missing in
// that time, by any client's clock. The meter must have one rate.
func (m *meter) storedRange(from, to time.Duration) (low, high float64) {
	low = math.Inf(1)
	m.storedIn(from, to, func(during span, held storedRate) {
		low = min(low, tokens(m.rates[0], max(0, held.full-to-m.w.skew)))
		high = max(high, tokens(m.rates[0], held.latest-during.from))
	})
	return low, high
}

// longestRoom returns the longest stretch of that time in which the store had n
// tokens. The meter must have one rate.
func (m *meter) longestRoom(from, to time.Duration, n int) (longest time.Duration) {
	r, since := m.rates[0], from
	m.storedIn(from, to, func(during span, held storedRate) {
		if room := held.latest - refill(r, float64(r.Burst-n)); room > during.from {
			since = min(room, during.to)
		}
		longest = max(longest, during.to-since)
	})
	return longest
}

// fell reports whether tokens came back to the store in that time.
func (m *meter) fell(from, to time.Duration) (fell bool) {
	last := -never
	m.storedIn(from, to, func(_ span, held storedRate) { fell, last = fell || held.full < last, held.full })
	return fell
}

// lagged returns for how much of that time the note described another state than the rate's cell.
func (m *meter) lagged(from, to time.Duration) (sum time.Duration) {
	m.storedIn(from, to, func(during span, held storedRate) {
		if held.lags {
			sum += during.to - during.from
		}
	})
	return sum
}

// passedInFlight reports whether the store refused earlier's tokens, and gave u its own by a
// request that was sent before the client had that refusal.
func (u *use) passedInFlight(earlier *use) bool {
	takes := func(of *use) []landedStep {
		return filter(u.w.server.steps, func(s landedStep) bool {
			return s.client == of.client && s.Key == of.meter.key && s.Action == backend.Take && s.Cost == time.Duration(of.n)*s.Interval &&
				s.at >= of.began && s.at <= of.waited
		})
	}
	return slices.ContainsFunc(takes(earlier), func(refused landedStep) bool {
		return refused.taken < refused.Count && slices.ContainsFunc(takes(u), func(s landedStep) bool {
			return s.taken > 0 && s.at >= refused.at && s.at <= refused.at+u.link.rtt*11/10
		})
	})
}

// givenBack returns how far the store moved the bucket back in that time.
func (m *meter) givenBack(from, to time.Duration) (sum time.Duration) {
	last := -never
	m.storedIn(from, to, func(_ span, held storedRate) { sum, last = sum+max(0, last-held.full), held.full })
	return sum
}

// lastFull returns the start of the last stretch before a time in which the store
// did not have a full bucket.
func (m *meter) lastFull(before time.Duration) (at time.Duration) {
	m.storedIn(0, before, func(during span, held storedRate) {
		if held.full < during.to && during.to < before-m.w.longestTrip() {
			at = during.to
		}
	})
	return at
}

// checkCellsGone checks that the store forgets each rate soon after it is full.
func (w *world) checkCellsGone() {
	const soon = backend.KeepFull + longestHang + time.Second // a swap that lands late is kept that much longer
	for _, m := range w.meters {
		for _, s := range m.stored {
			w.sleepUntil(max(s.at, s.latest) + soon)
		}
		// The note of a client that lost a race stays for as long as the bucket that it wanted.
		if cell, _ := w.server.admin.Load(background, backend.NoteCell+m.key); cell.Value != "" {
			w.sleepUntil(w.now() + time.Until(time.Unix(0, backend.ParseNote(cell.Value).Full)) + w.skew + soon)
		}
		for _, name := range []string{backend.RateCell + m.key, backend.NoteCell + m.key} {
			if cell, _ := w.server.admin.Load(background, name); cell.Value != "" {
				w.fail(leftovers, w.now(), nil, m.key, "the cell %q still holds %q, long after the bucket was full", name, cell.Value)
			}
		}
	}
}
