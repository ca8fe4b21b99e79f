package dsync

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// ask makes a request that belongs to no claim. It retries errors for
// answerTimeout, gives up on a silent store after limit, and returns as soon as
// ctx ends or the client begins to shut down. what names the request in errors.
func ask[T any](ctx context.Context, c *Client, what string, limit time.Duration, request func(context.Context, *session) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var result, zero T
	var err error // guarded by c.mu, since the caller may stop waiting
	done, began := make(chan struct{}), time.Now()
	attempts := func() {
		defer close(done)
		for retry := newBackoff(c.ttl); ; {
			s, failure := c.awaitSession(bounded)
			if failure == nil {
				result, failure = request(bounded, s)
			}
			c.mu.Lock()
			if failure == nil || bounded.Err() == nil {
				err = failure
			}
			c.mu.Unlock()
			if failure == nil || backend.IsPermanent(failure) || time.Since(began) > answerTimeout || !retry.wait(bounded) {
				return
			}
		}
	}
	err = errNoAnswer
	c.mu.Lock()
	if c.closing.Err() == nil && ctx.Err() == nil {
		c.spawn(attempts)
	}
	c.mu.Unlock()
	select {
	case <-done:
	case <-bounded.Done():
	case <-c.closing.Done():
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		return result, nil
	case c.closing.Err() != nil:
		return zero, fmt.Errorf("%w: %s", ErrClosed, what)
	case backend.IsPermanent(err):
		return zero, fmt.Errorf("dsync: %s: %w", what, err)
	case ctx.Err() == nil:
		return zero, fmt.Errorf("%w: %s: %s", ErrUnavailable, what, err.Error())
	case time.Since(began) > slowRequest:
		return zero, fmt.Errorf("%w: %s: %s: %w", ErrUnavailable, what, err.Error(), ctx.Err())
	}
	return zero, fmt.Errorf("dsync: %s: %w", what, ctx.Err())
}

func keyName(key string) string { return "key " + strconv.Quote(key) }

// untilClosing returns a context that also ends when Shutdown begins.
func (c *Client) untilClosing(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.closing, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
