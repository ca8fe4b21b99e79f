package redis

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/storeurl"
)

func init() {
	backend.Register("redis", open)
	backend.Register("rediss", open)
}

func open(ctx context.Context, url string) (backend.Backend, error) {
	u, err := storeurl.Parse(url, "6379")
	if err != nil {
		return nil, err
	}
	if len(u.Hosts) > 1 {
		return nil, fmt.Errorf("%w: give further hosts as ?addr=host:port", backend.ErrBadURL)
	}
	opt, err := rueidis.ParseURL(u.String())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrBadURL, err)
	}
	opt.DisableCache = true // nothing is cached, and not every server has client tracking
	opt.DisableRetry = true // the core decides when to try again
	opt.PipelineMultiplex = -1
	if opt.ConnWriteTimeout == 0 {
		opt.ConnWriteTimeout = 2 * time.Second // how soon a silent connection is replaced
	}
	if opt.Dialer.Timeout == 0 {
		opt.Dialer.Timeout = 2 * time.Second
	}

	// rueidis connects and closes without a context. Closing its sockets is
	// the only way to make it stop waiting for a silent server.
	life, hangUp := context.WithCancel(context.Background())
	opt.DialCtxFn = func(ctx context.Context, addr string, d *net.Dialer, config *tls.Config) (net.Conn, error) {
		return dial(ctx, life, addr, d, config)
	}
	stop := context.AfterFunc(ctx, hangUp)
	client, err := rueidis.NewClient(opt)
	stop()
	if err != nil {
		hangUp()
		if client != nil {
			client.Close()
		}
		return nil, classify(err)
	}
	b := New(client)
	b.hangUp = func() {
		hangUp()
		client.Close()
	}
	return b, nil
}

// dial makes a connection that is closed when life ends.
func dial(ctx, life context.Context, addr string, d *net.Dialer, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	connect := d.DialContext
	if config != nil {
		connect = (&tls.Dialer{NetDialer: d, Config: config}).DialContext
	}
	conn, err := connect(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return boundConn{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
