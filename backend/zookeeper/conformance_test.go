package zookeeper_test

import (
	"errors"
	"io"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/zookeeper"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

func TestConformance(t *testing.T) {
	addr := testzookeeper.Start(t).Addr
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			b, err := zookeeper.New(zookeeper.Config{Servers: []string{addr}, Prefix: "/conformance", Dial: n.Dial})
			if err != nil {
				t.Fatal(err)
			}
			return b
		},
		Edits:         true,
		WatchesGroups: true,
		Residue: func(t *testing.T, namespace string) int {
			conn, _, err := zk.Connect([]string{addr}, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			count := func(path string) int {
				names, _, err := conn.Children("/conformance/" + path)
				if err != nil && !errors.Is(err, zk.ErrNoNode) {
					t.Fatal(err)
				}
				return len(slices.DeleteFunc(names, func(name string) bool { return name == "#cells" }))
			}
			return count(namespace) + count(namespace+"/#cells")
		},
	})
}
