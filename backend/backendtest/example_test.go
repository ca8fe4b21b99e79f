package backendtest_test

import (
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/memory"
)

// A backend's own test describes its store and runs the suite.
func ExampleStore() {
	testConformance := func(t *testing.T) {
		store := memory.New()
		backendtest.Run(t, backendtest.Store{
			Connect:     func(*testing.T, backendtest.Network) backend.Backend { return store },
			ShowsExpiry: true,
			Edits:       true,
			FakeClock:   true,
		})
	}
	_ = testConformance // in your package, this is func TestConformance
}

// The backend connects to the address that Route returns. The suite can then cut or
// delay that one client's traffic.
func ExampleNetwork() {
	testConformance := func(t *testing.T) {
		backendtest.Run(t, backendtest.Store{
			Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
				store, err := backend.Lookup("mystore")(t.Context(), "mystore://"+n.Route("127.0.0.1:7000"))
				if err != nil {
					t.Fatal(err)
				}
				return store
			},
		})
	}
	_ = testConformance // in your package, this is func TestConformance
}
