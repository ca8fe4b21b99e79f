package postgres_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestHeavyContendersUnderHostileDefaults(t *testing.T) {
	server := testpostgres.Start(t, "-c", "default_transaction_isolation=serializable", "-c", "timezone=Asia/Kathmandu")
	zones := []string{"", "?timezone=America/Los_Angeles", "?timezone=Pacific/Kiritimati"}
	storetest.Contenders(t, 100, func(i int) string { return server.URL + zones[i%len(zones)] })
	db := server.DB(t)
	storetest.SmallPool(t, db, postgres.New(db))
}

func TestHeavyContendersThroughPgBouncer(t *testing.T) {
	pooler := testpostgres.StartPgBouncer(t, testpostgres.Start(t))
	storetest.Contenders(t, 20, func(int) string { return pooler.URL })
	db := pooler.DB(t)
	storetest.SmallPool(t, db, postgres.New(db))
	storetest.Refused(t, strings.Replace(pooler.URL, testserver.SQLPassword, storetest.Secret, 1), "password")
}

func TestTables(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t)
	storetest.SQLTables(t, server.URL, server.DB(t), 3000)
}

const listeners = "FROM pg_stat_activity WHERE query LIKE 'LISTEN dsync%' AND state = 'idle'"

func TestWaitersAreWokenByNotification(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t, "-c", "log_statement=all")
	db := server.DB(t)
	l := storetest.Lock(t, storetest.Open(t, server.URL), "k")
	w := storetest.Line(t, "k", storetest.Open(t, server.URL))[0]
	storetest.Eventually(t, "LISTEN", func() bool {
		return storetest.Count(t, db, "SELECT COUNT(*) "+listeners) == 1
	})
	polls := func() int { return strings.Count(server.Log(), "ORDER BY c.seq DESC LIMIT") }
	// The release comes just after a poll of the backstop, a second before the next.
	storetest.Keeps(t, l, 200*time.Millisecond)
	before, began := polls(), time.Now()
	storetest.Eventually(t, "a poll", func() bool { return polls() > before })
	if gap := time.Since(began); gap < 200*time.Millisecond {
		t.Errorf("a waiter that listens polled after %v", gap)
	}
	began = time.Now()
	storetest.PassDown(t, l, w)
	if took := time.Since(began); took > 700*time.Millisecond {
		t.Errorf("the waiter was woken after %v, and so by the backstop", took)
	}
}

func TestWatcherThatListensDoesNotPoll(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t, "-c", "log_statement=all")
	db, l := server.DB(t), storetest.Member(t, server.URL)
	s, err := postgres.New(db).Open(t.Context(), backend.Config{Namespace: "dsync", TTL: time.Minute, Log: func(string) {}})
	storetest.Check(t, err)
	defer s.Close()
	var calls, otherCalls atomic.Int64
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() { _ = s.Watch(t.Context(), "group", func() { calls.Add(1) }) })
	watching.Go(func() { _ = s.Watch(t.Context(), "other", func() { otherCalls.Add(1) }) })
	storetest.Eventually(t, "LISTEN", func() bool {
		return calls.Load() == 1 && otherCalls.Load() == 1 && storetest.Count(t, db, "SELECT COUNT(*) "+listeners) == 1
	})

	polls := func() int { return strings.Count(server.Log(), "c.since FROM") }
	before := polls()
	storetest.Check(t, l.SetValue(t.Context(), "second"))
	storetest.Eventually(t, "the edit to be reported", func() bool { return calls.Load() > 1 })
	storetest.Keeps(t, l, 3500*time.Millisecond)
	// A poll may have been under way, and one follows the start of LISTEN.
	if n := polls() - before; before == 0 || n > 2 || otherCalls.Load() != 1 {
		t.Errorf("%d polls came after the first %d, and the other key's watcher had %d calls", n, before, otherCalls.Load())
	}
}

func TestUserWithOnlyDML(t *testing.T) {
	t.Parallel()
	server := testpostgres.Start(t)
	server.Exec("CREATE USER app PASSWORD '" + storetest.Secret + "'")
	url := "POSTGRESQL://app:" + storetest.Secret + "@" + server.Addr + "/dsync/"
	storetest.Refused(t, url, "Schema")
	server.Exec(postgres.Schema(), "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app")
	l := storetest.Lock(t, storetest.Open(t, url), "k")
	storetest.PassDown(t, l, storetest.Line(t, "k", storetest.Open(t, url, dsync.WithOwner("second")))...)
	storetest.Member(t, url, "second")

	storetest.Refused(t, strings.Replace(url, "app:", "admin:", 1), "password")
	storetest.Refused(t, strings.Replace(url, "/dsync/", "/other", 1), "does not exist")
	storetest.Refused(t, url+"?sslmode=sometimes&password="+storetest.Secret, "sslmode")
	storetest.Refused(t, url+"?sslmode=require", "sslmode")
	storetest.Unreachable(t, server.Server)
}
