package postgres_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestRetriedClaimStillWaitsForTheStandby(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	c, db := storetest.Open(t, server.URL, dsync.WithTTL(8*time.Second)), server.DB(t)
	server.Exec("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
	storetest.Eventually(t, "commits to wait", func() bool {
		return storetest.Count(t, db, "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") > 0
	})
	_, err := dsync.NewMutex(c, "k", dsync.WithMaxWait(3500*time.Millisecond)).Acquire(t.Context())
	if !errors.Is(err, dsync.ErrUnavailable) {
		t.Errorf("with no standby to take the claim, Acquire returned %v", err)
	}
}

func TestResignationSurvivesACrash(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t, "-c", "wal_writer_delay=10s", "-c", "wal_writer_flush_after=1GB")
	c := storetest.Open(t, server.URL, dsync.WithTTL(time.Hour))
	l, err := dsync.NewElection(c, "k").Campaign(t.Context(), "")
	storetest.Check(t, err)
	storetest.Check(t, l.Release())
	server.Kill()
	server.Start()
	if n := storetest.Count(t, server.DB(t), "SELECT COUNT(*) FROM dsync_claims"); n != 0 {
		t.Error("the leader that resigned is back")
	}
}

func TestLeaseOutlivesAPoolOfSilentConnections(t *testing.T) {
	t.Parallel()
	const ttl = 5 * time.Second
	server, link := testserver.Postgres(t), faultproxy.New()
	config, err := pgx.ParseConfig(server.URL)
	storetest.Check(t, err)
	var direct atomic.Bool
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if direct.Load() {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		return link.Dial(ctx, network, addr)
	}
	db := stdlib.OpenDB(*config)
	t.Cleanup(func() { link.Close(); db.Close() })
	db.SetMaxIdleConns(8)
	l := storetest.Lock(t, storetest.On(t, postgres.New(db), dsync.WithTTL(ttl)), "k")
	var release []func() error
	for range 6 {
		conn, err := db.Conn(t.Context())
		storetest.Check(t, err)
		release = append(release, conn.Close)
	}
	for _, f := range release {
		storetest.Check(t, f())
	}
	direct.Store(true)
	link.Drop()
	storetest.Keeps(t, l, ttl)
}

func TestServerNoticesAVanishedClient(t *testing.T) {
	t.Parallel()
	db := testserver.Postgres(t).DB(t)
	db.SetMaxOpenConns(1)
	storetest.Lock(t, storetest.On(t, postgres.New(db)), "k")
	if idle := storetest.Count(t, db, "SHOW tcp_keepalives_idle"); idle > 5 {
		t.Errorf("a half-sent transaction would keep its locks for %d s", idle)
	}
}
