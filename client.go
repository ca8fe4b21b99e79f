package dsync

import (
	"context"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/rate"
)

// A Client is a process's connection to one namespace of a store. It keeps one
// session, renewed by one goroutine, however many leases it holds. It is safe
// for concurrent use, and a process needs only one.
//
// A Client must be made by [Open] or [NewClient].
type Client struct {
	engine *engine.Engine
	rates  *rate.Rates
}

func newClient(e *engine.Engine) *Client {
	return &Client{e, rate.New(e, func(key string, d time.Duration) error { return &RateError{RetryAfter: d, Key: key} })}
}

// Shutdown fails all waiters with [ErrClosed] and ends the context of every
// lease. It then keeps renewing until all leases have been released or ctx ends.
//
// A lease that is still held then is left to expire. Shutdown does not free it,
// because its holder may still be working. Shutdown then returns an error that matches
// ctx's.
//
// When Shutdown returns, the connections that [Open] made are closed. No goroutine of
// the client remains, unless a hook or the logger still blocks one. Shutdown may be
// called more than once, even from a hook. All calls return the same result: that of
// the first call to stop waiting.
func (c *Client) Shutdown(ctx context.Context) error { return c.engine.Shutdown(ctx) }

// Close is [Client.Shutdown] with one second to release the leases.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return c.Shutdown(ctx)
}
