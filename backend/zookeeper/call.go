package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// call runs f, which uses the client library, and returns early if ctx ends. The
// library takes no contexts, so f keeps running until it gets an answer or the
// connection drops. f starts only when there is a connection. That way an outage
// does not pile up goroutines, or requests that would be sent late.
func call[T any](ctx context.Context, l *link, f func() (T, error)) (T, error) {
	var zero T
	up, _ := l.connection()
	if err := l.await(ctx, up); err != nil {
		return zero, err
	}
	var result backendkit.Result[T]
	done := make(chan struct{})
	go func() {
		defer close(done)
		result.Value, result.Err = f()
	}()
	if err := l.await(ctx, done); err != nil {
		return zero, err
	}
	return result.Value, l.classify(result.Err)
}

// do is call for an f with no result.
func (l *link) do(ctx context.Context, f func() error) error {
	_, err := call(ctx, l, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// await waits for event, and fails if ctx or the link has ended.
func (l *link) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
	case <-ctx.Done():
	case <-l.life.Done():
	}
	if err := context.Cause(l.life); err != nil || ctx.Err() == nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trouble != nil {
		return fmt.Errorf("%w; %v", ctx.Err(), l.trouble) //nolint:errorlint // old trouble must not classify this error
	}
	return ctx.Err()
}

// classify marks the errors that a retry cannot fix.
func (l *link) classify(err error) error {
	switch {
	case errors.Is(err, zk.ErrSessionExpired):
		l.life.End(backend.ErrExpired)
		return backend.ErrExpired
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrAuthFailed):
		return backend.Permanent(fmt.Errorf("ZooKeeper denied access; check the user, the password and the node's ACL: %w", err))
	case errors.Is(err, zk.ErrInvalidACL), errors.Is(err, zk.ErrInvalidPath), errors.Is(err, zk.ErrBadArguments),
		errors.Is(err, zk.ErrNoChildrenForEphemerals), errors.Is(err, zk.ErrShortBuffer):
		return backend.Permanent(err)
	case hasCode(err, codeQuotaExceeded):
		return backend.Permanent(fmt.Errorf("a ZooKeeper quota is used up; raise it with setquota, or delete nodes below it: %w", err))
	}
	return err
}

const codeQuotaExceeded = -125

// hasCode reports whether err is a server's error that the library has no name
// for. The library gives the code only as text.
func hasCode(err error, code int) bool {
	return err != nil && strings.HasSuffix(err.Error(), "unknown error: "+strconv.Itoa(code))
}

// each runs f(0) to f(n-1), several at a time so that their requests share
// round trips, and stops at the first error or when ctx ends.
func each(ctx context.Context, n int, f func(i int) error) error {
	const width = 32
	if n == 1 {
		return cmp.Or(ctx.Err(), f(0))
	}
	var next atomic.Int64
	var running sync.WaitGroup
	errs := make([]error, min(n, width))
	for w := range errs {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if errs[w] = cmp.Or(ctx.Err(), f(i)); errs[w] != nil {
					next.Store(int64(n))
					return
				}
			}
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}

// except returns err, or nil if it matches harmless.
func except(harmless, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// orGone translates the error for a missing node.
func orGone(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return backend.ErrGone
	}
	return err
}
