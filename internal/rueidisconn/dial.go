package rueidisconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// urlOptions are those that [rueidis.ParseURL] reads for any server.
var urlOptions = []string{"db", "dial_timeout", "write_timeout", "skip_verify", "protocol", "client_cache", "max_retries", "client_name"}

// Options returns the settings for the server that u names as host. own lists
// the further options that the caller reads.
func Options(u backendkit.URL, host string, own ...string) (opt rueidis.ClientOption, err error) {
	config, err := u.Options(slices.Concat(own, urlOptions)...)
	if err != nil {
		return opt, err
	}
	plain := *u.URL
	if plain.Host, plain.Scheme = host, "redis"; config != nil || u.Scheme == "rediss" || u.Scheme == "valkeys" {
		plain.Scheme = "rediss"
	}
	if opt, err = rueidis.ParseURL(plain.String()); err != nil {
		if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
			err = errors.New("the host is malformed")
		}
		return opt, backendkit.BadURL("%w", err)
	}
	if config != nil {
		opt.TLSConfig.RootCAs, opt.TLSConfig.Certificates = config.RootCAs, config.Certificates
	}
	opt.DisableCache = true // nothing is cached, and not every server has client tracking
	opt.DisableRetry = true // the engine decides when to try again
	opt.PipelineMultiplex = -1
	opt.ConnWriteTimeout = cmp.Or(opt.ConnWriteTimeout, 2*time.Second) // see also Check
	opt.Dialer.Timeout = cmp.Or(opt.Dialer.Timeout, 2*time.Second)
	opt.Sentinel.Dialer, opt.Sentinel.TLSConfig = opt.Dialer, opt.TLSConfig
	return opt, nil
}

var errNotYet = errors.New("not connecting yet")

// Dial connects. With ForceSingleClient it leaves that to the first request, and
// so returns at once whatever state the server is in.
func Dial(ctx context.Context, opt rueidis.ClientOption) (*Client, error) {
	// rueidis connects and closes without a context. Closing its sockets is
	// the only way to make it stop waiting for a silent server.
	life, hangUp := context.WithCancel(context.Background())
	var made atomic.Bool
	// Each connection lasts until the epoch in which it was dialled ends.
	var current atomic.Pointer[backendkit.Life]
	current.Store(backendkit.NewLife(life))
	sockets := new(redisstore.Sockets)
	opt.DialCtxFn = func(ctx context.Context, addr string, d *net.Dialer, config *tls.Config) (net.Conn, error) {
		if opt.ForceSingleClient && !made.Load() {
			return nil, errNotYet
		}
		return dialer{d, addr, config, sockets}.dial(ctx, current.Load())
	}
	first := dialer{&opt.Dialer, opt.InitAddress[0], opt.TLSConfig, sockets}
	stop := context.AfterFunc(ctx, hangUp)
	client, err := rueidis.NewClient(opt)
	if made.Store(true); errors.Is(err, errNotYet) {
		err = nil
	}
	if !stop() || err != nil {
		if hangUp(); client != nil {
			client.Close()
		}
		return nil, first.explain(ctx, redisstore.Classify(translate(cmp.Or(err, ctx.Err()))))
	}
	c := New(client)
	c.sockets, c.first, c.OneConnection = sockets, &first, !c.Cluster()
	c.hangUp = func() {
		hangUp()
		client.Close()
	}
	if client.Mode() == rueidis.ClientModeStandalone { // in other modes rueidis follows a failover itself
		c.redial = func() { current.Swap(backendkit.NewLife(life)).End(nil) }
	}
	return c, nil
}

// Check does nothing to a client that [Dial] did not make.
func (c *Client) Check(silence time.Duration) {
	if c.sockets != nil {
		c.sockets.DropSilent(silence)
	}
}

// Close closes the connections that [Dial] made.
func (c *Client) Close() {
	if c.hangUp != nil {
		c.hangUp()
		c.tasks.Close()
	}
}

// Explain returns the cause of err, if the server hung up because it is not what
// the URL says. Otherwise it returns err. [Dial] does this itself if it connects.
func (c *Client) Explain(ctx context.Context, err error) error {
	if c.first == nil {
		return err
	}
	return c.first.explain(ctx, err)
}
