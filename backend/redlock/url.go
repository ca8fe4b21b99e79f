package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/redisconn"
	"github.com/dsync-go/dsync/internal/storeurl"
)

func init() { backend.Register("redlock", open) }

func open(ctx context.Context, url string) (backend.Backend, error) {
	u, err := storeurl.Parse(url, "6379")
	if err != nil {
		return nil, err
	}
	if len(u.Hosts) < 3 || len(slices.Compact(slices.Sorted(slices.Values(u.Hosts)))) < len(u.Hosts) {
		return nil, fmt.Errorf("%w: %w, as in redlock://host1,host2,host3", backend.ErrBadURL, errTooFew)
	}
	b := &Backend{servers: make([]*redisconn.Conn, len(u.Hosts)), restartDelay: -1}
	if query := u.Query(); query.Has("restart_delay") {
		if b.restartDelay, err = time.ParseDuration(query.Get("restart_delay")); err != nil || b.restartDelay < 0 {
			return nil, fmt.Errorf("%w: restart_delay must be a duration such as 30s", backend.ErrBadURL)
		}
	}
	opts := make([]rueidis.ClientOption, len(u.Hosts))
	for i, host := range u.Hosts {
		if opts[i], err = redisconn.Options(u, host, "restart_delay"); err != nil {
			return nil, err
		}
		opts[i].ForceSingleClient = true
	}

	// A server that is down now gets a client all the same, and Open asks a majority.
	errs := make([]error, len(opts))
	var dialing sync.WaitGroup
	for i, opt := range opts {
		dialing.Go(func() { b.servers[i], errs[i] = redisconn.Dial(ctx, opt) })
	}
	dialing.Wait()
	if slices.Contains(b.servers, nil) {
		b.servers = slices.DeleteFunc(b.servers, func(c *redisconn.Conn) bool { return c == nil })
		b.Close()
		return nil, cmp.Or(errs...)
	}
	return b, nil
}
