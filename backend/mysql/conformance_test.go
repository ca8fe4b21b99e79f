package mysql_test

import (
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/mysql"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
)

func TestConformance(t *testing.T) {
	server := testmysql.Start(t)
	raw := server.DB(t)
	raw.SetMaxIdleConns(0)
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			db := server.DBAt(t, n.Route(server.Addr))
			db.SetMaxOpenConns(3)
			db.SetMaxIdleConns(3)
			return mysql.New(db)
		},
		SingleRequest: true,
		ShowsExpiry:   true,
		Edits:         true,
		WatchesGroups: true,
		Residue:       storetest.SQLResidue(raw),
	})
}
