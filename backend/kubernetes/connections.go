package kubernetes

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/backendkit"
)

const (
	leastSilence = 900 * time.Millisecond // that shows a connection to be dead, and not its server to be busy
	handshake    = 5 * time.Second        // how long new connections get to bring their first reply
	startUp      = 15 * time.Second       // how long a restarted server may refuse by mistake
)

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// connections closes the connections that have gone silent. All requests share one over HTTP/2,
// and client-go would take 45 s to give it up, which is longer than a lease.
type connections struct {
	inner dialer

	mu     sync.Mutex      // guards the rest
	life   context.Context // of the present connections
	end    context.CancelFunc
	born   time.Time // when life began
	heard  time.Time // when the server last replied
	asked  time.Time // when the first request since then that timed out was sent
	failed time.Time // when a request last got no reply
	closed bool
}

func newConnections(inner dialer) *connections {
	if inner == nil {
		inner = new(net.Dialer).DialContext
	}
	c := &connections{inner: inner, born: time.Now()}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

func (c *connections) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c.mu.Lock()
	life := c.life
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, handshake)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	conn, err := c.inner(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return backendkit.Bind(life, conn), nil
}

func (c *connections) noteOutcome(sent time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	switch {
	case err == nil:
		c.heard = now
	case errors.Is(err, context.Canceled):
	case !errors.Is(err, context.DeadlineExceeded):
		c.failed = now
	case !c.closed && c.heard.Before(sent) && c.born.Before(sent):
		if c.asked.Before(c.heard) || c.asked.Before(c.born) {
			c.asked = sent
		}
		if now.Sub(c.asked) > leastSilence && (c.heard.After(c.born) || now.Sub(c.born) > handshake) {
			c.end()
			c.life, c.end = context.WithCancel(context.Background())
			c.born, c.failed = now, now
		}
	}
}

func (c *connections) recentlyDown() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.failed) < startUp
}

func (c *connections) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.end()
}
