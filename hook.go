package dsync

import (
	"context"

	"github.com/dsync-go/dsync/internal/engine"
)

// A Hook is told what a client does, for metrics and traces. Package dsyncotel
// makes one for OpenTelemetry. Any field may be nil.
//
// The functions are called concurrently. They may block, panic or close the client,
// and never delay a renewal. Wait, done and Hold block the goroutine that acquires. If
// one of them panics, the lease is released and the panic reaches the caller. A panic
// in ended or RenewalFailed is only logged.
type Hook struct {
	// Wait is called when a caller starts to wait for a lease or a rate. done is
	// called with the outcome.
	Wait func(ctx context.Context, op Operation) (done func(error))

	// Hold is called when a caller has got a lease. It returns ctx or a context
	// derived from it, whose values the work will see. ended is called once: with
	// nil on release, with [ErrLost] as soon as the lease is lost, or with
	// [ErrClosed] if Shutdown leaves it to expire.
	Hold func(ctx context.Context, op Operation, t Token) (_ context.Context, ended func(error))

	// RenewalFailed is called for each attempt to renew the session that fails.
	RenewalFailed func(error)
}

// An Operation says what is being waited for or held.
type Operation struct {
	Primitive string // its type's name in lower case, such as "mutex"
	Key       string
	Label     string // see [WithLabel]
	Shared    bool   // others may hold the key at the same time
}

func (h Hook) forEngine() engine.Hook {
	operation := func(r engine.Request) Operation {
		return Operation{Primitive: r.Primitive, Key: r.Key, Label: r.Label, Shared: r.Shared()}
	}
	hook := engine.Hook{RenewalFailed: h.RenewalFailed}
	if h.Wait != nil {
		hook.Wait = func(ctx context.Context, r engine.Request) func(error) { return h.Wait(ctx, operation(r)) }
	}
	if h.Hold != nil {
		hook.Hold = func(ctx context.Context, r engine.Request, token int64) (context.Context, func(error)) {
			return h.Hold(ctx, operation(r), Token(token))
		}
	}
	return hook
}
