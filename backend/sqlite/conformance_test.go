package sqlite_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/internal/storetest"
)

func TestConformance(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits in real time for half a minute")
	}
	path := filepath.ToSlash(filepath.Join(t.TempDir(), "locks.db"))
	raw, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)")
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, _ backendtest.Network) backend.Backend {
			b, err := backend.Lookup("sqlite")(t.Context(), "sqlite:///"+path)
			if err != nil {
				t.Fatal(err)
			}
			return b
		},
		ShowsExpiry:   true,
		Edits:         true,
		WatchesGroups: true,
		Residue:       storetest.SQLResidue(raw),
	})
}
