package rueidisconn

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/internal/redisstore"
)

// Until two requests overlap on a connection, rueidis writes a request that has a deadline,
// and reads its reply, on the caller's goroutine. That is its fastest way, but it does not
// notice a cancellation. Only closing the connection ends such a call.

// cancelGrace is how long a connection may owe the reply to a cancelled call. A reply
// within that time saves the connection.
const cancelGrace = 50 * time.Millisecond

// An inlineCall is the one call that rueidis may be running in that way. A timer looks at
// it from time to time, which costs much less than [context.AfterFunc] for each call.
type inlineCall struct {
	mu      sync.Mutex      // guards the rest
	ctx     context.Context // nil if there is no such call
	watched bool            // the timer is running
}

// sendInline is send for the caller's goroutine.
func (c *Client) sendInline(ctx context.Context, via rueidis.Client, cmd rueidis.Completed) redisstore.Result {
	if !c.beginInline(ctx) {
		return c.send(hiddenDeadline{ctx}, via, cmd)
	}
	r := c.send(ctx, via, cmd)
	c.inline.mu.Lock()
	c.inline.ctx = nil
	c.inline.mu.Unlock()
	if errors.Is(r.Err, net.ErrClosed) && ctx.Err() != nil {
		r.Err = ctx.Err()
	}
	return r
}

// beginInline starts to watch ctx. It reports false if another call is being watched.
func (c *Client) beginInline(ctx context.Context) bool {
	c.inline.mu.Lock()
	defer c.inline.mu.Unlock()
	if c.inline.ctx != nil {
		return false
	}
	if c.inline.ctx = ctx; !c.inline.watched {
		c.inline.watched = true
		time.AfterFunc(cancelGrace, c.watchInline)
	}
	return true
}

// watchInline closes the silent connections if the call has been cancelled. It runs
// again for as long as it finds a call.
func (c *Client) watchInline() {
	c.inline.mu.Lock()
	ctx := c.inline.ctx
	if c.inline.watched = ctx != nil; c.inline.watched {
		time.AfterFunc(cancelGrace, c.watchInline)
	}
	c.inline.mu.Unlock()
	if ctx != nil && ctx.Err() != nil {
		c.Check(cancelGrace)
	}
}

// A hiddenDeadline is a context that does not say when it will end. rueidis then has
// its own goroutines send the request, and notices a cancellation.
type hiddenDeadline struct{ context.Context }

func (hiddenDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }
