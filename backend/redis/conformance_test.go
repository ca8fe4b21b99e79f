package redis_test

import (
	"testing"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestConformance(t *testing.T) {
	addr := testserver.Redis(t).Addr
	dial := func(t *testing.T, addr string) rueidis.Client {
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		return client
	}
	backendtest.Run(t, backendtest.Store{
		// A caller's own client has rueidis's defaults, retries and all.
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			return redis.New(dial(t, n.Route(addr)))
		},
		Residue: func(t *testing.T, namespace string) int {
			client := dial(t, addr)
			// KEYS passes over what has expired but is not yet freed.
			keys, err := client.Do(t.Context(), client.B().Keys().Pattern(namespace+":*").Build()).AsStrSlice()
			if err != nil {
				t.Fatal(err)
			}
			return len(keys)
		},
		ManyKeys: 100_000,
	})
}
