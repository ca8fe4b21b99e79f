// Package backendkit holds what the backends share, so that each of them only
// has to translate for its store:
//
//   - [Locate], [FinishEnqueue], [Wait] and [Backstop] take a claim from its
//     arrival to its grant.
//   - [Table] and [Doubts] record what a session has, or may have, in the store.
//   - [Batcher] combines concurrent requests.
//   - [ParseURL] reads a store's URL.
//   - [Escape] and [EncodeNode] give the layout that etcd and ZooKeeper share.
package backendkit

import (
	"context"
	"net"

	"github.com/dsync-go/dsync/internal/tasks"
)

// A Result is a value and an error, for a channel or a slice.
type Result[T any] struct {
	Value T
	Err   error
}

// Await returns the result from done, unless ctx ends first.
func Await[T any](ctx context.Context, done <-chan Result[T]) (zero T, _ error) {
	select {
	case r := <-done:
		return r.Value, r.Err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// A Life is the context of a session's background work. It also owns the
// goroutines that do the work.
type Life struct {
	context.Context
	End   context.CancelCauseFunc // cancels the context, without waiting
	Tasks tasks.Group
}

// NewLife returns a Life that ends no later than parent.
func NewLife(parent context.Context) *Life {
	ctx, end := context.WithCancelCause(parent)
	return &Life{Context: ctx, End: end}
}

// Close cancels the context and waits for the goroutines.
func (l *Life) Close() {
	l.End(nil)
	l.Tasks.Close()
}

// Configure applies options to b and returns it. It skips a nil option.
func Configure[B any, Option ~func(*B)](b *B, options []Option) *B {
	for _, option := range options {
		if option != nil {
			option(b)
		}
	}
	return b
}

// Bind returns conn, changed so that it is also closed when ctx ends. That is
// how a backend interrupts a client library that takes no context.
func Bind(ctx context.Context, conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(ctx, func() { conn.Close() })}
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
