package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/internal/backendkit"
)

// The drivers can only cancel a request by closing its connection. Under overload
// that would make every call pay for a new one. So a caller's context decides only
// whether its request starts, and for how long the caller waits for it.

type heardKey struct{}

// Heard tells the engine that the server has answered a part of the request with ctx.
func Heard(ctx context.Context) {
	if heard, _ := ctx.Value(heardKey{}).(func()); heard != nil {
		heard()
	}
}

// slowAnswer is how long a distant server may take over a request. It allows for
// a new connection and its handshakes.
func (s *session) slowAnswer() time.Duration {
	return min(8*time.Duration(s.renewalTime.Load()), s.cfg.TTL*2/5)
}

// silence is how long a request runs before its connection counts as dead, if
// nobody is waiting for it any more.
func (s *session) silence() time.Duration {
	return max(min(s.cfg.TTL/5, time.Second), s.slowAnswer())
}

// request calls do once there is room for it in the pool, unless ctx ends first.
// do may outlast the call, so it must share no variable with the caller.
func request[T any](ctx context.Context, s *session, do func(context.Context) (T, error)) (T, error) {
	select {
	case s.busy <- struct{}{}:
		return finish(ctx, s, s.silence(), func() { <-s.busy }, do)
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// outlasts reports whether ctx has a deadline that is at least grace away. Its
// caller can then run the request itself, which saves two goroutine switches.
func outlasts(ctx context.Context, grace time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) >= grace
}

// finish runs do, and then free. It waits for do until ctx ends. A deadline cancels
// do only once do has also run for grace.
func finish[T any](ctx context.Context, s *session, grace time.Duration, free func(), do func(context.Context) (T, error)) (T, error) {
	if err := ctx.Err(); err != nil {
		free()
		return *new(T), err
	}
	began := time.Now()
	running, cancel := context.WithCancel(s.life)
	run := func() (r backendkit.Result[T]) {
		if r.Err = running.Err(); r.Err == nil { // a closed session has left the reserve
			r.Value, r.Err = do(running)
		}
		cancel()
		free()
		return r
	}
	if outlasts(ctx, grace) {
		defer context.AfterFunc(ctx, cancel)()
		var r backendkit.Result[T]
		s.life.Tasks.Run(func() { r = run() })
		if r.Err != nil && ctx.Err() != nil {
			r.Err = s.gaveUp(ctx)
		}
		return r.Value, r.Err
	}
	done := make(chan backendkit.Result[T], 1)
	s.life.Tasks.Go(func() { done <- run() })
	select {
	case r := <-done:
		return r.Value, r.Err
	case <-ctx.Done():
		timer := time.AfterFunc(grace-time.Since(began), cancel)
		context.AfterFunc(running, func() { timer.Stop() })
		return *new(T), s.gaveUp(ctx)
	}
}

// gaveUp returns the error of a caller whose context has ended during a request.
func (s *session) gaveUp(ctx context.Context) error {
	if pool := s.pool.Stats(); pool.InUse == pool.MaxOpenConnections && pool.InUse > 0 {
		return fmt.Errorf("all %d connections of the pool are in use: %w", pool.InUse, ctx.Err())
	}
	return ctx.Err()
}

// change runs one write, and reports whether it changed a row.
func (s *session) change(ctx context.Context, w Statement) (bool, error) {
	return request(ctx, s, func(ctx context.Context) (bool, error) {
		var changed int64
		w.Changed = &changed
		err := s.write(ctx, w)
		return changed > 0, err
	})
}
