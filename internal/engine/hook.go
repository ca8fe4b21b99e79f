package engine

import "context"

// A Hook is the public type of the same name, in the engine's terms.
type Hook struct {
	Wait          func(context.Context, Request) (done func(error))
	Hold          func(ctx context.Context, r Request, token int64) (_ context.Context, ended func(error))
	RenewalFailed func(error)
}

// ReportWait tells the hook that a wait has begun. Call done with its outcome.
func (e *Engine) ReportWait(ctx context.Context, r Request) (done func(error)) {
	if e.Hook.Wait != nil {
		done = e.Hook.Wait(ctx, r)
	}
	if done == nil {
		return func(error) {}
	}
	return done
}

// Report calls acquire, and reports the wait and the lease to the hook. If the
// hook panics, the caller never gets the lease, so Report releases it.
func (e *Engine) Report(ctx context.Context, r Request, acquire func() (*Lease, error)) (*Lease, error) {
	done := e.ReportWait(ctx, r)
	l, err := acquire()
	if err != nil {
		done(err)
		return nil, err
	}
	returned := false
	defer func() {
		if !returned {
			_ = l.Release() // it protected nothing
		}
	}()
	done(nil)
	if e.Hook.Hold != nil {
		l.setHook(e.Hook.Hold(ctx, r, l.token))
	}
	returned = true
	l.LimitHold(r.MaxHold)
	return l, nil
}

// setHook keeps what Hook.Hold returned. It takes the mutex itself.
func (l *Lease) setHook(values context.Context, ended func(error)) {
	e := l.engine
	e.mu.Lock()
	if values != nil {
		l.values = values
	}
	outcome := l.lost
	if outcome == nil && e.life.Err() != nil {
		outcome = ErrClosed
	}
	if outcome == nil {
		l.ended = ended
	}
	e.mu.Unlock()
	if outcome != nil && ended != nil {
		e.Guard(func() { ended(outcome) })
	}
}

// takeEnded returns the hook's function the first time, and nil afterwards.
func (l *Lease) takeEnded() (ended func(error)) {
	ended, l.ended = l.ended, nil
	return ended
}

// reportEnd tells the hook in the background that l has ended.
func (l *Lease) reportEnd(err error) {
	if ended := l.takeEnded(); ended != nil {
		l.engine.callback(func() { ended(err) })
	}
}
