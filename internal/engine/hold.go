package engine

import "time"

// A holdLimit is the time at which a lease is lost, however well it is renewed.
type holdLimit struct {
	until time.Time
	timer *time.Timer
}

func (h *holdLimit) stop() {
	if h != nil {
		h.timer.Stop()
	}
}

// LimitHold makes l lost after d, unless d is 0.
func (l *Lease) LimitHold(d time.Duration) {
	if d == 0 {
		return
	}
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if l.released || e.life.Err() != nil {
		return
	}
	l.limit = &holdLimit{until: time.Now().Add(d)}
	l.limit.timer = time.AfterFunc(d, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		l.checkHold(time.Now())
	})
}

// LiftHold takes away l's limit, unless that has already been reached.
func (l *Lease) LiftHold() {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.checkHold(time.Now())
	l.limit.stop()
	l.limit = nil
}

// checkHold loses l if it has been held for too long. The holder is in touch with
// the store, so its claim needs no margin beyond the promised lead.
func (l *Lease) checkHold(now time.Time) {
	if cl := l.claim; l.limit != nil && !l.released && cl.state == held && !now.Before(l.limit.until) {
		cl.lose(ErrMaxHold)
		time.AfterFunc(promisedLead(cl.session.longest), cl.leaveIfLost)
	}
}
