package postgres_test

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/sqlstore"
	"github.com/dsync-go/dsync/internal/sqlstore/pooltest"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

// The server and the link stay healthy. One release waits for another client's lock.
func TestSlowReleaseOnAFullPoolCostsNoOtherLease(t *testing.T) {
	t.Parallel()
	const ttl = 5 * time.Second
	server := testpostgres.Start(t)
	db := server.DB(t)
	db.SetMaxOpenConns(4)
	c := storetest.On(t, postgres.New(db), dsync.WithTTL(ttl), dsync.WithNamespace("n"))
	kept, released := storetest.Lock(t, c, "kept"), storetest.Lock(t, c, "released")
	pooltest.Crowd(t, db)

	rival, err := server.DB(t).Begin()
	storetest.Check(t, err)
	_, err = rival.Exec("SELECT pg_advisory_xact_lock($1)", int64(sqlstore.Hash([]byte("n/released"))))
	storetest.Check(t, err)
	time.AfterFunc(1500*time.Millisecond, func() { _ = rival.Rollback() })
	_ = released.Release() // it may finish in the background
	storetest.Keeps(t, kept, ttl*4/5)
}
