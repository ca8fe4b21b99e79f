package record_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/record/recordtest"
)

func TestConformance(t *testing.T) {
	// Each test needs a store of its own, made inside its bubble of fake time.
	var mu sync.Mutex
	stores := make(map[string]*recordtest.Store)
	storeOf := func(t *testing.T) *recordtest.Store {
		mu.Lock()
		defer mu.Unlock()
		test := strings.Split(t.Name(), "/")[1]
		if stores[test] == nil {
			stores[test] = new(recordtest.Store)
		}
		return stores[test]
	}
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, _ backendtest.Network) backend.Backend {
			return recordtest.Backend{Store: storeOf(t)}
		},
		Residue: func(t *testing.T, namespace string) int {
			return record.Residue(storeOf(t).All(), namespace)
		},
		FakeClock:     true,
		Edits:         true,
		WatchesGroups: true,
	})
}
