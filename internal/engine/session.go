package engine

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A Session is a backend's session, with what its renewals have established.
type Session struct {
	measured
	spender  backend.Spender  // nil if the store cannot spend
	editor   backend.Editor   // nil if the store cannot change a value
	follower backend.Follower // nil if observers must poll
	ttl      time.Duration    // as granted; until the first renewal, as asked
	longest  time.Duration    // the longest TTL granted, since that can vary
	sent     time.Time        // when the last successful renewal was sent
	until    time.Time        // the deadline of a claim made now
}

// usable reports whether new claims can be made.
func (e *Engine) usable() bool {
	return e.session != nil && time.Until(e.session.until) > 0
}

// keepSession is the client's one renewal loop. It takes the mutex itself.
func (e *Engine) keepSession() {
	failures, checked := 0, false
	for {
		e.mu.Lock()
		var wait time.Duration
		if s := e.session; s != nil && e.renewErr == nil {
			wait = renewalPeriod(min(s.ttl, e.TTL)) - time.Since(s.sent)
			if !checked {
				checked = true
				e.callback(func() { e.warnOfSettings(s) })
			}
		}
		e.mu.Unlock()
		if wait > 0 {
			select {
			case <-time.After(wait):
			case <-e.reopen:
			case <-e.life.Done():
			}
		}
		if e.life.Err() != nil {
			return
		}

		began := time.Now()
		err := e.renew(e.life)
		if err == nil || e.life.Err() != nil {
			failures = 0
			continue
		}
		if failures++; failures == 1 {
			e.log(zap.WarnLevel, "dsync: cannot renew the session; retrying", zap.Error(err))
		}
		if e.Hook.RenewalFailed != nil {
			e.callback(func() { e.Hook.RenewalFailed(err) })
		}
		tasks.Sleep(e.life, e.RetryPause(failures)-time.Since(began)) // a slow attempt has waited enough
	}
}

// warnOfSettings runs as a callback, without the mutex.
func (e *Engine) warnOfSettings(s *Session) {
	if !e.Log.Core().Enabled(zap.WarnLevel) {
		return
	}
	ctx, cancel := context.WithTimeout(e.life, OpenTimeout)
	defer cancel()
	info, _ := s.Describe(ctx) // this is only advice, and the store may not give any
	for _, warning := range info.Warnings {
		e.Log.Warn("dsync: unsafe store setting", zap.String("warning", warning))
	}
}

// renew makes one attempt to renew the session, and opens one if there is none.
// It takes the mutex itself.
func (e *Engine) renew(ctx context.Context) error {
	s, err := e.openSession(ctx)
	if err == nil {
		err = e.renewClaims(ctx, s)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.renewErr = err
	e.renewed.Fire()
	switch {
	case errors.Is(err, backend.ErrExpired):
		e.dropSession(s)
	case backend.IsPermanent(err) && !e.usable():
		e.failAll(func(key string) error { return StoreError(key, err) })
	case err != nil && !e.usable():
		for _, q := range e.queues {
			q.failed(err)
		}
	}
	return err
}

// openSession returns the session, and opens one if there is none. It takes the
// mutex itself.
func (e *Engine) openSession(ctx context.Context) (*Session, error) {
	e.mu.Lock()
	s := e.session
	e.mu.Unlock()
	if s != nil {
		return s, nil
	}

	ctx, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	sent := e.link.connect()
	opened, err := e.backend.Open(ctx, backend.Config{
		Namespace: e.Namespace,
		Owner:     e.Owner,
		TTL:       e.TTL,
		Log:       func(line string) { e.log(zap.DebugLevel, "dsync: store client", zap.String("said", line)) },
		Heard:     e.link.hear,
	})
	e.link.receive(sent, &err)
	if err != nil {
		return nil, err
	}
	s = &Session{measured: measured{opened, &e.link}, ttl: e.TTL}
	s.spender, _ = backend.As[backend.Spender](opened)
	s.editor, _ = backend.As[backend.Editor](opened)
	s.follower, _ = backend.As[backend.Follower](opened)
	if n, ok := backend.As[backend.Notifier](opened); ok {
		n.NotifyGone(e.notified)
	}

	e.mu.Lock()
	if err = e.life.Err(); err == nil {
		e.session = s
	}
	e.mu.Unlock()
	if err != nil {
		s.Close()
	}
	return s, err
}

// notified is told by a [backend.Notifier] that a claim is gone. It takes the
// mutex itself.
func (e *Engine) notified(ref backend.Ref) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cl := e.claims[ref.ID]; cl != nil {
		cl.lose(errVanished)
	}
}

// dropSession forgets a session that the store has ended, and its claims with
// it. Waiters send new claims once there is another session.
func (e *Engine) dropSession(s *Session) {
	if s == nil || e.session != s {
		return
	}
	e.session, e.renewErr = nil, nil
	for _, cl := range e.claims {
		if cl.state == held {
			cl.lose(backend.ErrExpired)
		}
		cl.become(removed)
	}
	e.spawn(s.Close)
	tasks.Nudge(e.reopen)
}

// CheckExpiry drops s if err says that the store has ended it. The next request
// then gets a new session.
func (e *Engine) CheckExpiry(s *Session, err error) {
	if errors.Is(err, backend.ErrExpired) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.dropSession(s)
	}
}

// Session returns the session, or nil if there is none now.
func (e *Engine) Session() *Session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.session
}

// AwaitSession returns the session, and waits for one if need be. ctx must not
// come from the caller.
func (e *Engine) AwaitSession(ctx context.Context) (*Session, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.session == nil && e.renewErr == nil && ctx.Err() == nil {
		e.await(ctx, &e.renewed)
	}
	if e.session == nil {
		return nil, OrNoAnswer(e.renewErr)
	}
	return e.session, nil
}
