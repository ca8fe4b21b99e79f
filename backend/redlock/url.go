package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/redlock"
	"github.com/dsync-go/dsync/internal/rueidisconn"
)

func init() { backend.Register("redlock", open) }

func open(ctx context.Context, url string) (backend.Backend, error) {
	u, err := backendkit.ParseURL(url, "6379")
	if err != nil {
		return nil, err
	}
	if len(u.Hosts) < 3 || len(slices.Compact(slices.Sorted(slices.Values(u.Hosts)))) < len(u.Hosts) {
		return nil, backendkit.BadURL("%w, as in redlock://host1,host2,host3", redlock.ErrTooFew)
	}
	b := &Backend{store: redlock.Store{RestartDelay: -1}}
	if query := u.Query(); query.Has("restart_delay") {
		if b.store.RestartDelay, err = time.ParseDuration(query.Get("restart_delay")); err != nil || b.store.RestartDelay < 0 {
			return nil, backendkit.BadURL("restart_delay must be a duration such as 30s")
		}
	}
	for _, host := range u.Hosts {
		opt, err := rueidisconn.Options(u, host, "restart_delay")
		var client *rueidisconn.Client
		if opt.ForceSingleClient = true; err == nil {
			client, err = rueidisconn.Dial(ctx, opt)
		}
		if err != nil {
			b.Close()
			return nil, err
		}
		server := redisstore.New(client)
		b.store.Servers, b.dialled = append(b.store.Servers, server), append(b.dialled, server)
	}
	return b, nil
}
