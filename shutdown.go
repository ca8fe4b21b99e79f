package dsync

import (
	"context"
	"fmt"
	"time"
)

// Shutdown fails all waiters with [ErrClosed] and ends the context of every
// lease. It then keeps renewing until all leases have been released or ctx
// ends. A lease still held at that point is left to expire, never freed under
// its holder, and Shutdown returns an error that matches ctx's.
//
// When Shutdown returns, no goroutine of the client remains, and the
// connections that [Open] made are closed. It may be called more than once.
func (c *Client) Shutdown(ctx context.Context) error {
	c.mu.Lock()
	c.refuse()
	c.failWaiters(func(key string) error { return keyError(ErrClosed, key, nil) })
	for _, cl := range c.claims {
		if cl.state == held {
			cl.lease.end(ErrClosed)
		}
	}
	for c.active > 0 && ctx.Err() == nil && c.life.Err() == nil {
		drained := c.drained.wait()
		c.mu.Unlock()
		select {
		case <-drained:
		case <-ctx.Done():
		case <-c.life.Done():
		}
		c.mu.Lock()
	}
	var err error
	if c.active > 0 && c.life.Err() == nil {
		err = fmt.Errorf("dsync: shutdown left %d claims to expire: %w", c.active, ctx.Err())
	}
	c.mu.Unlock()

	c.halted.Do(func() { c.halt(ctx) })
	return err
}

// Close is [Client.Shutdown] with one second to release the leases.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return c.Shutdown(ctx)
}

// halt stops every goroutine and lets go of the store.
func (c *Client) halt(ctx context.Context) {
	c.mu.Lock()
	c.refuse()
	for _, cl := range c.claims {
		if cl.state == held && cl.lease.ended != nil {
			ended := cl.lease.takeEnded()
			c.spawn(func() { ended(ErrClosed) })
		}
	}
	c.stop()
	s, unused := c.session, c.active == 0
	c.session = nil
	if c.alarm != nil {
		c.alarm.Stop()
	}
	c.mu.Unlock()

	if s != nil {
		if unused {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			_ = s.Revoke(ctx) // a courtesy: the session holds nothing, and will expire
			cancel()
		}
		s.Close()
	}
	if c.ownsBackend {
		_ = c.backend.Close() // nothing is buffered, so nothing can be lost
	}
	c.tasks.Wait()
}
