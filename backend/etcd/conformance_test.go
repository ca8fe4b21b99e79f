package etcd_test

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/etcd"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

func TestConformance(t *testing.T) {
	addr := testetcd.Start(t).Addr
	dial := func(t *testing.T, addr string) *clientv3.Client {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
		return client
	}
	raw := dial(t, addr)
	if _, err := raw.Get(t.Context(), "connect"); err != nil {
		t.Fatal(err)
	}
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			return etcd.New(dial(t, n.Route(addr)))
		},
		SingleRequest: true,
		ShowsExpiry:   true,
		Edits:         true,
		WatchesGroups: true,
		Residue: func(t *testing.T, namespace string) int {
			resp, err := raw.Get(t.Context(), namespace, clientv3.WithPrefix(), clientv3.WithCountOnly())
			if err != nil {
				t.Fatal(err)
			}
			return int(resp.Count)
		},
	})
}
