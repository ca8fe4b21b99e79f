package redis_test

import (
	"context"
	"crypto/tls"
	"net"
	"testing"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestConformance(t *testing.T) {
	server := testredis.Start(t)
	conform(t, server.URL, 100_000, server)
}

func TestConformanceOnCluster(t *testing.T) {
	cluster := testredis.StartCluster(t)
	conform(t, cluster.URL, 0, cluster.Primaries()...)
}

func TestConformanceOnSentinel(t *testing.T) {
	group := testredis.StartSentinel(t)
	conform(t, group.URL, 0, group.Primaries()...)
}

func conform(t *testing.T, url string, manyKeys int, primaries ...*testredis.Server) {
	backendtest.Run(t, backendtest.Store{
		// A caller's own client has rueidis's defaults, retries and all.
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			opt := rueidis.MustParseURL(url)
			opt.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
				return n.Dial(ctx, "tcp", addr)
			}
			client, err := rueidis.NewClient(opt)
			storetest.Check(t, err)
			t.Cleanup(client.Close)
			return redis.New(client)
		},
		SingleRequest: true,
		ShowsExpiry:   true,
		Edits:         true,
		WatchesGroups: true,
		Residue: func(_ *testing.T, namespace string) (n int) {
			for _, s := range primaries {
				n += len(s.Command("KEYS", namespace+":*")) // it passes over what has expired but is not yet freed
			}
			return n
		},
		ManyKeys: manyKeys,
	})
}
