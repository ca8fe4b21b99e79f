package memory

import (
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
)

func TestConformance(t *testing.T) {
	store := New()
	backendtest.Run(t, backendtest.Store{
		Connect: func(*testing.T, backendtest.Network) backend.Backend { return store },
		Residue: func(_ *testing.T, namespace string) (items int) {
			store.mu.Lock()
			defer store.mu.Unlock()
			for n := range store.queues {
				if n.namespace == namespace {
					items++
				}
			}
			for n := range store.cells {
				if n.namespace == namespace {
					items++
				}
			}
			return items
		},
		ManyKeys:      100_000,
		FakeClock:     true,
		ShowsExpiry:   true,
		Edits:         true,
		WatchesGroups: true,
	})
}
