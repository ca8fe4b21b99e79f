package sim

import (
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

// A traffic says how a world uses rates. All but the first use nothing else.
type traffic string

const (
	mixed   traffic = "among other primitives"
	faulty  traffic = "on faulty links"
	calm    traffic = "on calm links"
	serial  traffic = "one call at a time" // the model then knows the bucket almost exactly
	looping traffic = "fast, in loops"     // clients that swap cells then take shares and turns
)

// calm reports whether no link fails and no client misbehaves.
func (t traffic) calm() bool { return t != mixed && t != faulty }

// quotas are the rates of a world, which its limiters and gates share.
type quotas struct {
	limiter, gate, tokens *meter
	daily                 *meter // hardly refills and never runs out, so it shows every token that is lost or added

	pauses, resets, adjusts bool // each weakens some check, so not every world has it
	joins                   bool
	oneAtATime              chan struct{}
}

func newQuotas(w *world) func() *quotas {
	return sync.OnceValue(func() *quotas {
		d := w.dice
		random := func(key string) *meter {
			rate := func() dsync.Rate {
				if w.traffic == looping {
					return dsync.Rate{N: pick(d, 50, 100, 200), Per: time.Second, Burst: pick(d, 1, 10, 40, 200)}
				}
				return dsync.Rate{N: pick(d, 2, 5, 10, 50), Per: time.Second, Burst: pick(d, 1, 3, 10)}
			}
			if d.oneIn(5) {
				return newMeter(w, key, rate(), rate()) // as in a rolling deploy
			}
			return newMeter(w, key, rate())
		}
		return &quotas{
			limiter: random("limiter"), gate: random("gate"), tokens: random("tokens"),
			daily:  newMeter(w, "daily", dsync.Rate{N: 24, Per: 24 * time.Hour, Burst: 50_000}),
			pauses: d.oneIn(2), resets: d.oneIn(3), adjusts: d.oneIn(2), joins: !d.oneIn(3) && (w.traffic != looping || d.oneIn(3)),
			oneAtATime: make(chan struct{}, 1),
		}
	})
}

// inTurn keeps the operations of a serial world apart.
func (q *quotas) inTurn(operation func(*actor)) func(*actor) {
	return func(a *actor) {
		if a.w.traffic == serial {
			q.oneAtATime <- struct{}{}
			defer func() { <-q.oneAtATime }()
			if a.w.now() > a.w.length {
				return
			}
			defer time.Sleep(a.dice.upTo(pick(a.dice, ms, 200*ms)) + time.Duration(a.dice.below(2))*a.link.stepLimit())
		}
		operation(a)
	}
}

// part chooses what a call spends of m.
func (a *actor) part(m *meter) *use {
	u := &use{meter: m, action: spend, rate: pick(a.dice, m.rates...)}
	u.n = int(pick(a.dice, 1, 1, 1+a.dice.below(min(int64(u.rate.Burst), 20))))
	return u
}

// parts returns own, and the parts that Spending is to join to it.
func (q *quotas) parts(a *actor, own *use) []*use {
	parts := []*use{own}
	for _, m := range []*meter{q.tokens, q.daily} {
		if q.joins && m != own.meter && a.dice.oneIn(2) {
			parts = append(parts, a.part(m))
		}
	}
	return parts
}

// joined returns a limiter or a gate that also spends others.
func joined[T interface{ Spending(*dsync.Limiter, int) T }](own T, in args, others []*use) T {
	for _, u := range others {
		own = own.Spending(dsync.NewLimiter(in.record.Client, disposable(in.record, u.meter.key), u.rate), u.n)
	}
	return own
}

func limiters(w *world) func(*actor) {
	q := w.quotas()
	return q.inTurn(func(a *actor) {
		if a.dice.oneIn(4) && (w.traffic != looping || a.dice.oneIn(8)) {
			q.manage(a)
			return
		}
		own := a.part(q.limiter)
		if w.traffic != looping && a.dice.oneIn(4) {
			own = a.part(q.tokens)
		}
		parts := q.parts(a, own)
		m := method{keys: []string{own.meter.key}, steps: 2 * (len(parts) - 1), rated: true}
		limiter := func(in args) *dsync.Limiter {
			return joined(dsync.NewLimiter(a.Client, in.key, own.rate, in.opts...), in, parts[1:])
		}
		a.note(own.meter.key, "%s wants %v", a.name, parts)
		if a.dice.oneIn(2) {
			recordUse(a.call(m.as("Limiter.WaitN", waits), func(in args) error { return limiter(in).WaitN(in.ctx, own.n) }), parts...)
			return
		}
		recordUse(a.call(m.as("Limiter.TryWaitN", tries), func(in args) error { return own.saw(limiter(in).TryWaitN(in.ctx, own.n)) }), parts...)
	})
}

func gates(w *world) func(*actor) {
	q, size := w.quotas(), 1+w.dice.below(3)
	return q.inTurn(func(a *actor) {
		if a.dice.oneIn(6) {
			q.manage(a)
			return
		}
		own := a.part(q.gate)
		own.n = 1
		parts := q.parts(a, own)
		m := method{keys: []string{own.meter.key}, weight: 1, limit: size, steps: 2 * len(parts), rated: true}
		gate := func(in args) *dsync.Gate {
			return joined(dsync.NewGate(a.Client, in.key, size, own.rate, in.opts...), in, parts[1:])
		}
		a.note(own.meter.key, "%s wants %v", a.name, parts)
		switch a.dice.below(3) {
		case 0:
			recordUse(a.acquire(m.as("Gate.Acquire", waits), func(in args) (*dsync.Lease, error) { return gate(in).Acquire(in.ctx) }), parts...)
		case 1:
			recordUse(a.acquire(m.as("Gate.TryAcquire", tries), func(in args) (*dsync.Lease, error) { return gate(in).TryAcquire(in.ctx) }), parts...)
		default:
			recordUse(a.do(m.as("Gate.Do", waits), func(in args, fn task) error { return gate(in).Do(in.ctx, fn) }), parts...)
		}
	})
}

// manage calls one of the methods that never wait for tokens.
func (q *quotas) manage(a *actor) {
	d := a.dice
	u := a.part(pick(d, q.limiter, q.limiter, q.gate, q.tokens, q.daily))
	switch choice := d.below(8); {
	case choice < 3 && (q.adjusts || u.meter == q.daily):
		u.action, u.n = pick(d, charge, credit), int(1+d.below(int64(min(u.rate.N, 2*u.rate.Burst))))
	case choice == 3 && q.pauses && u.meter != q.daily:
		u.action, u.pause = pause, d.upTo(pick(d, 300*ms, 2*time.Second))
		if q.resets && d.oneIn(2) { // its waiters must notice that it is cut short
			u.pause += 5 * time.Second
			q.act(a, u)
			time.Sleep(d.upTo(time.Second))
			u = &use{meter: u.meter, action: reset, rate: u.rate}
		}
	case choice == 4 && q.resets:
		u.action = reset
	default:
		u.action = look
	}
	q.act(a, u)
}

// act makes u's call. Its limiter is joined to another, which it must leave alone.
func (q *quotas) act(a *actor, u *use) {
	a.note(u.meter.key, "%s wants %v", a.name, u)
	recordUse(a.call(method{name: "Limiter." + string(u.action), style: asks, keys: []string{u.meter.key}, rated: true}, func(in args) error {
		l := dsync.NewLimiter(a.Client, in.key, u.rate)
		if u.meter == q.gate {
			l = dsync.NewGate(a.Client, in.key, 1, u.rate).Limiter()
		}
		l = joined(l, in, []*use{a.part(q.daily)})
		switch u.action {
		case charge:
			return l.Adjust(in.ctx, u.n)
		case credit:
			return l.Adjust(in.ctx, -u.n)
		case pause:
			return l.Pause(in.ctx, u.pause)
		case reset:
			return l.Reset(in.ctx)
		}
		return u.saw(l.Status(in.ctx))
	}), u)
}
