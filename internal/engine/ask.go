package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// Ask sends a request that belongs to no claim. It retries errors for
// AnswerTimeout, and gives up on a silent store after limit. It returns as soon
// as ctx ends or Shutdown begins. what names the request in errors.
//
// A short request that is in flight then runs on in the background. Its answer
// shows that the store is healthy, and its connection is kept.
func Ask[T any](ctx context.Context, e *Engine, what string, limit time.Duration, request func(context.Context, *Session) (T, error)) (T, error) {
	return askUntil(ctx, e.closing, e, what, limit, request)
}

// askUntil is Ask for a request that the end of open stops with ErrClosed.
func askUntil[T any](ctx, open context.Context, e *Engine, what string, limit time.Duration, request func(context.Context, *Session) (T, error)) (T, error) {
	type outcome struct {
		result T
		err    error
	}
	var latest atomic.Pointer[outcome]
	latest.Store(&outcome{err: errNoAttempt})
	waiting, cancel := e.untilSilent(open, time.Now(), limit)
	defer cancel()
	parent, began := open, time.Now()
	if limit > AnswerTimeout {
		parent = waiting
	}
	attempts := func() {
		defer cancel()
		for retry := e.NewRetry(); ; {
			var o outcome
			var s *Session
			attempt, stop := context.WithTimeout(parent, max(limit, e.CallTimeout()))
			if s, o.err = e.AwaitSession(waiting); o.err == nil {
				o.result, o.err = request(attempt, s)
			}
			stop()
			e.CheckExpiry(s, o.err)
			if o.err == nil || waiting.Err() == nil && !errors.Is(o.err, backend.ErrExpired) { // only a healthy store reports an expiry
				latest.Store(&o)
			}
			if o.err == nil || backend.IsPermanent(o.err) || time.Since(began) > AnswerTimeout || !retry.Pause(waiting) {
				return
			}
		}
	}
	if ctx.Err() == nil && waiting.Err() == nil && e.Go(attempts) {
		select {
		case <-waiting.Done():
		case <-ctx.Done():
		}
	}

	o := latest.Load()
	if o.err == nil {
		return o.result, nil
	}
	if open.Err() != nil {
		return *new(T), fmt.Errorf("%w: %s", ErrClosed, what)
	}
	return *new(T), e.askError(ctx.Err(), what, o.err)
}

// errNoAttempt stands for the error of the last attempt until one has ended.
var errNoAttempt = errors.New("no attempt has ended")

// askError is called without the mutex.
func (e *Engine) askError(cancelled error, what string, err error) error {
	if errors.Is(err, errNoAttempt) {
		err = e.Trouble()
	}
	switch {
	case backend.IsPermanent(err):
		return fmt.Errorf("dsync: %s: %w", what, err)
	case cancelled == nil:
		return fmt.Errorf("%w: %s: %s", ErrUnavailable, what, OrNoAnswer(err).Error())
	case err != nil:
		return fmt.Errorf("%w: %s: %s: %w", ErrUnavailable, what, err.Error(), cancelled)
	}
	return fmt.Errorf("dsync: %s: %w", what, cancelled)
}

// AskKey is Ask for a short request about one key.
func AskKey[T any](ctx context.Context, e *Engine, key string, request func(context.Context, *Session) (T, error)) (T, error) {
	return Ask(ctx, e, keyName(key), AnswerTimeout, request)
}

// AskPatiently is AskKey for a step of a call that waits. Like an acquire, it
// retries through an outage for as long as ctx and r allow.
func AskPatiently[T any](ctx context.Context, e *Engine, r Request, request func(context.Context, *Session) (T, error)) (T, error) {
	for least := e.Patience(); ; least = 0 { // a healthy store must have time for its first answer
		limit := AnswerTimeout
		if !r.By.IsZero() {
			limit = min(limit, max(time.Until(r.By), least))
		}
		result, err := Ask(ctx, e, keyName(r.Key), limit, request)
		switch {
		case !errors.Is(err, ErrUnavailable):
			return result, err
		case ctx.Err() != nil:
			return result, JoinErrors(err, ctx.Err())
		case r.Try || !r.By.IsZero() && time.Until(r.By) <= 0:
			return result, fmt.Errorf("%w%.0w", err, ErrBusy)
		}
	}
}

func keyName(key string) string { return "key " + strconv.Quote(key) }
