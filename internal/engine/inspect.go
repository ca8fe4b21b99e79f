package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// Ping checks that the store answers.
func (e *Engine) Ping(ctx context.Context) error {
	_, err := Ask(ctx, e, "ping", AnswerTimeout, func(ctx context.Context, s *Session) ([]backend.Entry, error) {
		return s.Queue(ctx, "dsync.ping")
	})
	return err
}

// A Description is what the store says of itself, with the TTL that it grants.
type Description struct {
	backend.Info
	TTL time.Duration
}

// Describe asks the store about itself.
func (e *Engine) Describe(ctx context.Context) (Description, error) {
	return Ask(ctx, e, "describing the store", OpenTimeout, func(ctx context.Context, s *Session) (Description, error) {
		info, err := s.Describe(ctx)
		e.mu.Lock()
		defer e.mu.Unlock()
		if err == nil && s.sent.IsZero() {
			err = ErrNoAnswer // to the first renewal, which tells the TTL
		}
		return Description{info, s.ttl}, err
	})
}

// Keys returns the keys in use that start with prefix, in any order and perhaps
// with repeats.
func (e *Engine) Keys(ctx context.Context, prefix string) ([]string, error) {
	// Listing a large store takes long, so its timeout cannot detect an outage.
	if err := e.Ping(ctx); err != nil {
		return nil, err
	}
	return Ask(ctx, e, "listing keys", 10*time.Minute, func(ctx context.Context, s *Session) ([]string, error) {
		return s.Keys(ctx, prefix)
	})
}

// Queue returns the claims on key, in order.
func (e *Engine) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	return AskKey(ctx, e, key, func(ctx context.Context, s *Session) ([]backend.Entry, error) { return s.Queue(ctx, key) })
}

// Head returns the first claim on key if it is granted, or else a zero
// Entry. It does not ask when the claim expires.
func (e *Engine) Head(ctx context.Context, key string) (backend.Entry, error) {
	return AskKey(ctx, e, key, func(ctx context.Context, s *Session) (backend.Entry, error) {
		queue, err := s.Queue(backend.WithoutExpires(ctx), key)
		if backend.Granted(queue) == 0 {
			return backend.Entry{}, err
		}
		return queue[0], err
	})
}

// Evict removes the claim under which the token was issued.
func (e *Engine) Evict(ctx context.Context, key string, token int64) error {
	attempts := 0
	found, err := AskKey(ctx, e, key, func(ctx context.Context, s *Session) (bool, error) {
		if Seq(token) == 0 {
			return false, nil // no claim has that number, and to a backend it means "unknown"
		}
		attempts++
		err := s.Evict(ctx, key, Seq(token))
		if errors.Is(err, backend.ErrGone) {
			return attempts > 1, nil // an attempt whose reply was lost may have removed it
		}
		return true, err
	})
	if err == nil && !found {
		return fmt.Errorf("%w: key %q has no claim with token %d", ErrStaleToken, key, token)
	}
	return err
}
