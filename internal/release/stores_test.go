package release_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync/internal/release"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A store is a running server that both clients use.
type store struct {
	url       string
	locksOnly bool   // it has no semaphores, rates, jobs or SetValue
	emptyURL  string // of a second database that has no tables yet, if the store has tables

	// awaitWaiter returns once the store has seen a waiter behind a key's one holder.
	awaitWaiter func(t *testing.T, key string)
}

var stores = map[string]func(*testing.T) store{
	"redis":     func(t *testing.T) store { return withQueue(testredis.Start(t).URL) },
	"redlock":   redlock,
	"etcd":      func(t *testing.T) store { return withQueue(testetcd.Start(t).URL) },
	"zookeeper": func(t *testing.T) store { return withQueue(testzookeeper.Start(t).URL) },
	"postgres":  func(t *testing.T) store { return sqlServer(testpostgres.Start(t)) },
	"mysql":     func(t *testing.T) store { return sqlServer(testmysql.Start(t)) },
	"sqlite":    sqlite,
}

// withQueue returns a store whose waiters show in Inspect.
func withQueue(url string) store {
	// It connects only when it is needed, so that the old client sets up the store.
	return store{url: url, awaitWaiter: func(t *testing.T, key string) { storetest.Queued(t, storetest.Open(t, url), key, 2) }}
}

func sqlServer(d *testserver.Database) store {
	d.Exec("CREATE DATABASE dsync2")
	s := withQueue(d.URL)
	s.emptyURL = d.URL + "2"
	return s
}

func sqlite(t *testing.T) store {
	s := withQueue(testsqlite.New(t).URL)
	s.emptyURL = testsqlite.New(t).URL
	return s
}

func redlock(t *testing.T) store {
	servers := []*testredis.Server{testredis.Start(t), testredis.Start(t), testredis.Start(t)}
	return store{
		url:       "redlock://" + servers[0].Addr + "," + servers[1].Addr + "," + servers[2].Addr + "?restart_delay=0s",
		locksOnly: true,
		awaitWaiter: func(t *testing.T, key string) {
			// Redlock keeps no queue. A server that has refused a claim sets the field w.
			storetest.Eventually(t, "a server to refuse the waiter", func() bool {
				return slices.ContainsFunc(servers, func(s *testredis.Server) bool { return s.Command("HEXISTS", "dsync:r:{"+key+"}", "w")[0] == "1" })
			})
		},
	}
}

func TestOldAndNewClientsWorkTogether(t *testing.T) {
	if testing.Short() {
		t.Skip("-short does not build the release")
	}
	program := release.Build(t, ".", "testdata", "testdata/main.go", "testdata/peer/*.go")
	// The stores mostly wait, so run them all at once, whatever -parallel says.
	var running sync.WaitGroup
	for name, start := range stores {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := start(t)
				runScenarios(t, program, s)
				if s.emptyURL != "" {
					t.Run("new tables", func(t *testing.T) { oldClientUsesNewTables(t, program, s.emptyURL) })
				}
			})
		})
	}
	running.Wait()
}

// After a rollback, the old client may find tables that the new one has made.
func oldClientUsesNewTables(t *testing.T, program, url string) {
	present := side{startNew(t, url), t, "key"}
	present.expect("leader", "none")
	old := side{startOld(t, program, url), t, "key"}
	mutexExcludes(t, store{}, old, present)
	onceRunsUntilReset(t, store{}, old, present)
}

// runScenarios runs each scenario twice, with the two clients' roles swapped.
func runScenarios(t *testing.T, program string, s store) {
	connect := func() (old, present client) {
		// The old client is first, as in an upgrade, so it makes the tables.
		old = startOld(t, program, s.url)
		side{old, t, "unused"}.expect("leader", "none")
		return old, startNew(t, s.url)
	}
	old, present := connect()
	for _, scenario := range scenarios {
		if s.locksOnly && !scenario.locksOnly {
			continue
		}
		for _, order := range []string{"old first", "new first"} {
			passed := t.Run(scenario.name+"/"+order, func(t *testing.T) {
				key := strings.ReplaceAll(scenario.name+"-"+order, " ", "-")
				a, b := side{old, t, key}, side{present, t, key}
				if order == "new first" {
					a, b = b, a
				}
				scenario.run(t, s, a, b)
			})
			if !passed { // a reply may be left unread
				old, present = connect()
			}
		}
	}
}
