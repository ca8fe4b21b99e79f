package dsync_test

import (
	"context"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

// connectNear returns a client that knows its store to be quick.
func connectNear(t *testing.T) (*dsync.Client, *tap) {
	link := newTap(memory.New())
	c := connect(t, link)
	is(t, hold(t, dsync.NewMutex(c, "first").Acquire).Release(), nil)
	is(t, hold(t, dsync.NewMutex(c, "second").Acquire).Release(), nil)
	time.Sleep(3 * time.Millisecond) // the timer that this call started will fire too early for the next
	return c, link
}

// sendsInline reports whether an acquire makes its request on the caller's goroutine.
func sendsInline(t *testing.T, c *dsync.Client, link *tap) (inline bool) {
	link.sending = func(string) { inline = strings.Contains(string(debug.Stack()), "sendsInline(") }
	is(t, hold(t, dsync.NewMutex(c, "free").Acquire).Release(), nil)
	return inline
}

func TestCallerSendsItsOwnRequestOnlyWhileTheStoreIsQuick(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		c, link := connectNear(t)
		if !sendsInline(t, c, link) {
			t.Error("a quick store's request went through another goroutine")
		}
		link.set(hang)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		is(t, errOf(dsync.NewMutex(c, "k").Acquire(ctx)), context.DeadlineExceeded)
		link.set(nil)
		if sendsInline(t, c, link) {
			t.Error("the caller sent its own request just after one had hung")
		}
	})
}

func TestCallerWhoseRequestHangsReturnsPromptly(t *testing.T) {
	for _, after := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 30 * time.Millisecond} {
		for name, end := range map[string]func(*testing.T, *dsync.Client) (_ context.Context, latest time.Duration, want error){
			"deadline": func(t *testing.T, _ *dsync.Client) (context.Context, time.Duration, error) {
				ctx, cancel := context.WithTimeout(t.Context(), after)
				t.Cleanup(cancel)
				return ctx, after, context.DeadlineExceeded
			},
			"cancel": func(t *testing.T, _ *dsync.Client) (context.Context, time.Duration, error) {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(after, cancel)
				return ctx, max(after, 10*time.Millisecond), context.Canceled
			},
			"close": func(_ *testing.T, c *dsync.Client) (context.Context, time.Duration, error) {
				time.AfterFunc(after, func() { c.Close() })
				return context.Background(), max(after, 10*time.Millisecond), dsync.ErrClosed
			},
		} {
			bubble(t, name+"/"+after.String(), func(t *testing.T) {
				c, link := connectNear(t)
				link.set(hang)
				began := time.Now()
				ctx, latest, want := end(t, c)
				err := errOf(dsync.NewMutex(c, "k").Acquire(ctx))
				link.set(nil)
				is(t, err, want)
				isNot(t, err, dsync.ErrUnavailable)
				if took := time.Since(began); took > latest {
					t.Errorf("the call took %v, want at most %v", took, latest)
				}
			})
		}
	}
}

// An interrupted request could land after the removal that follows it.
func TestCancellationDoesNotInterruptAQuickRequest(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		c, link := connectNear(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		link.set(func(request context.Context, _ string) error {
			cancel()
			time.Sleep(5 * time.Millisecond)
			is(t, request.Err(), nil)
			return nil
		})
		l, err := dsync.NewMutex(c, "k").Acquire(ctx)
		is(t, err, nil)
		is(t, l.Release(), nil)
		link.set(nil)
	})
}
