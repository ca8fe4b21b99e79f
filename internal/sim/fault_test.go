package sim

import (
	"fmt"
	"slices"
	"time"
)

// A span is a stretch of time that includes both its ends.
type span struct{ from, to time.Duration }

func (s span) overlaps(from, to time.Duration) bool { return s.from <= to && from <= s.to }

type faultKind string

const (
	none    faultKind = ""
	silent  faultKind = "silent"   // requests and replies vanish
	deaf    faultKind = "deaf"     // requests arrive, and replies vanish
	refused faultKind = "refusing" // requests fail at once, and replies become errors
	late    faultKind = "late"     // requests arrive, but long after the caller gave up
	lossy   faultKind = "lossy"    // each request meets one of the above, or none
)

type fault struct {
	span
	kind faultKind
}

func (f fault) String() string {
	if f.to == never {
		return fmt.Sprintf("crash at %v", f.from)
	}
	return fmt.Sprintf("%s from %v to %v", f.kind, f.from, f.to)
}

// planFaults gives the link no faults, or only blips that dsync must ride out,
// or faults of any length.
func (l *link) planFaults() {
	w, d := l.w, l.dice
	if w.crowd || w.large || w.traffic.calm() || d.oneIn(3) {
		return
	}
	l.onlyBlips = w.ttl >= 5*time.Second && d.oneIn(2)
	for at := time.Second + d.upTo(w.length/3); at < w.length; {
		f := fault{span{at, at + d.upTo(pick(d, w.ttl/4, w.ttl, 2*w.ttl))}, pick(d, silent, silent, deaf, refused, late, lossy, lossy)}
		gap := d.upTo(w.length / 2)
		if l.onlyBlips {
			f.to, f.kind = at+w.ttl/3-d.upTo(pick(d, ms, w.ttl/3)), pick(d, silent, deaf, refused)
			gap += w.ttl
		}
		f.to = min(f.to, w.length)
		l.faults, at = append(l.faults, f), f.to+gap
	}
}

// faultNow returns the present fault. The crash is last, and overrides others.
func (l *link) faultNow() fault {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	now := l.w.now()
	for _, f := range slices.Backward(l.faults) {
		if f.from <= now && now < f.to {
			return f
		}
	}
	return fault{}
}

// The methods below judge a stretch of time after the run.

// reachable reports whether all requests sent in that time were served promptly,
// and no older one landed.
func (l *link) reachable(from, to time.Duration) bool {
	return !slices.ContainsFunc(l.faults, func(f fault) bool { return f.overlaps(from, to) }) &&
		!slices.ContainsFunc(l.delays, func(s span) bool { return s.overlaps(from, to) })
}

// healthy reports whether the link was sound in that time, and the bounds on time apply.
func (l *link) healthy(from, to time.Duration) bool {
	return l.sound(from, to) && !l.slowIn(from-l.rtt, to)
}

// sound reports whether the client had no reason to doubt the store in that
// time. After a fault it gets time to retry and to hear an answer.
func (l *link) sound(from, to time.Duration) bool {
	from -= time.Second + 4*l.trip
	return l.reachable(from, to) && !slices.ContainsFunc(l.failures, func(s span) bool { return s.overlaps(from, to) })
}

// steady reports whether the client must keep its leases and places in that time.
func (l *link) steady(from, to time.Duration) bool {
	crashed := slices.ContainsFunc(l.faults, func(f fault) bool { return f.to == never && f.from <= to })
	return !crashed && (l.onlyBlips || l.w.crowd || l.sound(from-l.w.ttl, to))
}

// down reports whether no reply could arrive in all that time.
func (l *link) down(from, to time.Duration) bool {
	return slices.ContainsFunc(l.faults, func(f fault) bool {
		return f.from <= from && to < f.to && f.kind != lossy && f.kind != late
	})
}

// connected returns t, or the time by which a new client has opened and renewed
// its session if that is later.
func (l *link) connected(t time.Duration) time.Duration { return max(t, 2*l.rtt+l.w.pollDelay()) }
