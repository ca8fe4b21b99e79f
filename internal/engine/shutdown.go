package engine

import (
	"context"
	"fmt"
	"time"
)

// Shutdown fails the waiters, ends the leases, and waits until those are
// released or ctx ends. Then it stops the engine. All calls return the same.
func (e *Engine) Shutdown(ctx context.Context) error {
	bounded, cancel := context.WithCancel(ctx) // its Done and Err are not the caller's code
	defer cancel()
	e.mu.Lock()
	e.beginClosing()
	e.failAll(func(key string) error { return KeyError(ErrClosed, key, nil) })
	for _, cl := range e.claims {
		if cl.state == held {
			cl.lease.end(ErrClosed)
		}
	}
	e.mu.Unlock()
	for _, drain := range e.drains {
		drain(bounded)
	}
	e.mu.Lock()
	for e.active > 0 && bounded.Err() == nil && e.life.Err() == nil {
		e.await(bounded, &e.drained)
	}
	first, s := e.life.Err() == nil, e.session
	if first {
		e.stop(bounded.Err())
	}
	e.mu.Unlock()

	defer context.AfterFunc(bounded, e.endFarewell)()
	if first {
		e.disconnect(s)
	}
	<-e.disconnected
	e.callbacks.wait()
	if e.left > 0 {
		return fmt.Errorf("dsync: shutdown stopped waiting for key %q, and left it to expire (claims left: %d): %w", e.leftKey, e.left, e.stopErr)
	}
	return nil
}

// OnShutdown has Shutdown call drain after Closing has ended, while the store can
// still be reached. drain must return when its context or Life ends. Call
// OnShutdown before the client is handed to its user.
func (e *Engine) OnShutdown(drain func(context.Context)) { e.drains = append(e.drains, drain) }

// stop ends the engine's life. why is the error of Shutdown's context, if that
// has ended.
func (e *Engine) stop(why error) {
	e.left, e.stopErr, e.session = e.active, why, nil
	e.endLife()
	e.drained.Fire() // for other calls of Shutdown
	if e.alarm != nil {
		e.alarm.Stop()
	}
	if e.inlines.timer != nil {
		e.inlines.timer.Stop()
	}
	for _, cl := range e.claims {
		if cl.state == held {
			cl.lease.limit.stop()
			cl.lease.reportEnd(ErrClosed)
		}
		if cl.state == held || cl.state.active() && e.leftKey == "" {
			e.leftKey = cl.Key
		}
	}
}

// disconnect closes the session and the backend, and waits for the engine's
// goroutines. It is called without the mutex.
func (e *Engine) disconnect(s *Session) {
	defer close(e.disconnected)
	if s != nil {
		if e.left == 0 {
			ctx, cancel := context.WithTimeout(e.farewell, time.Second)
			_ = s.Revoke(ctx) // a courtesy: the session holds nothing, and would expire
			cancel()
		}
		s.Close()
	}
	if e.ownsBackend {
		_ = e.backend.Close() // nothing is buffered, so nothing can be lost
	}
	e.tasks.Wait()
}
