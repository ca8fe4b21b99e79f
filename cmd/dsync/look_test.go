//go:build unix

package main_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func TestListingsEscapeControlCharacters(t *testing.T) {
	const key, value = "a\x1b[2J\n", "\u009b31m\t"
	onEachStore(t, func(s shell) {
		s.holding("elect", key, value)
		s.holding("run", "--size", "3", "b")
		table, listed := s.start("ls").exits(0, "").stdout.String(), s.start("ls", "--json", "a").exits(0, "").stdout.String()
		if !regexp.MustCompile(`^KEY.*\n"a\\x1b\[2J\\n" +held +exclusive +\S+:\d+ +\d+ +\d+s +\S+ +"\\u009b31m\\t"\nb +held +1/3 .*\n$`).MatchString(table) {
			s.Errorf("the table is\n%s", table)
		}
		var rows []struct{ Key, Value, Token string }
		storetest.Check(s.T, json.Unmarshal([]byte(listed), &rows))
		if len(rows) != 1 || rows[0].Key != key || rows[0].Value != value || strings.ContainsAny(listed, "\x1b\u009b") {
			s.Errorf("the JSON is %q", listed)
		}
		s.start("inspect", "--json", "free").exits(0, "").prints("[]\n")
	})
}

func TestTableSaysWhatItCountsAndWhomItLeavesOut(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		c := storetest.Open(s.T, s.url)
		l := storetest.Lock(s.T, c, "k")
		defer l.Release() //nolint:errcheck // only so that the client closes at once
		s.start("ls").exits(0, "").shows(`^KEY +STATE +MODE +OWNER +TOKEN +WAITED\+HELD +EXPIRES-IN +VALUE\nk +held .*\n$`)
		ctx, cancel := context.WithCancel(s.Context())
		var waiters sync.WaitGroup
		defer waiters.Wait()
		defer cancel()
		for range 99 {
			waiters.Go(func() { _, _ = dsync.NewMutex(c, "k").Acquire(ctx) })
		}
		s.queued(2)
		for _, command := range []string{"ls", "inspect"} {
			s.start(command, "k").exits(0, "more callers may wait inside each owner").shows(`^KEY.*\nk +held .*\nk +waiting .*\n$`)
		}
	})
}

func TestEmptyAnswersNameTheStoreAndTheNamespace(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t, "--requirepass", storetest.Secret)
	file := filepath.Join(t.TempDir(), "a@b.db")
	for url, store := range map[string]string{
		"redis://:" + storetest.Secret + "@" + server.Addr + "/2": "redis store at " + server.Addr + "/2",
		"sqlite://" + file: "sqlite store at " + file,
	} {
		s, place := shell{t, url, t.TempDir()}, ` in namespace "prdo" of the `+store
		s.start("--namespace", "prdo", "ls").exits(0, "no key has a holder or a waiter"+place+"\n").shows(`^KEY.*\n$`)
		s.start("--namespace", "prdo", "ls", "a%\x1b").exits(0, `starts with "a%\x1b" has a holder or a waiter`+place)
		s.start("--namespace", "prdo", "inspect", "k").exits(0, `key "k" has no holder or waiter`+place)
		s.start("--namespace", "prdo", "leader", "k").exits(1, place)
		s.start("--namespace", "prdo", "evict", "k", "256").exits(1, place)
		s.start("--namespace", "prdo", "rate", "status", "k", "--rate", "1/s").exits(0, place)
		s.start("--namespace", "prdo", "rate", "reset", "k").exits(0, place)
	}
}

func TestNamespaceComesFromTheFlagOrElseTheVariable(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.holding("--namespace", "prod", "run", "k")
	s.script("DSYNC_NAMESPACE=prod dsync run --no-wait k -- true").exits(75, "busy")
	s.script("DSYNC_NAMESPACE=' prod\r' dsync run --no-wait k -- true").exits(75, "busy")
	s.script("DSYNC_NAMESPACE=prod dsync --namespace test ls").exits(0, `namespace "test"`)
	s.script("DSYNC_NAMESPACE= dsync ls").exits(0, `namespace "dsync"`)
	s.script("DSYNC_NAMESPACE=a/b dsync ls").exits(64, "comes from DSYNC_NAMESPACE")
	s.script("DSYNC_NAMESPACE=prod dsync --namespace '' ls").exits(64, `namespace ""`)
}

func TestCheck(t *testing.T) {
	s := shell{t, testredis.Start(t, "--maxmemory-policy", "allkeys-lru").URL, t.TempDir()}
	out := s.start("check", "--ttl", "7s").exits(0, "").stdout.String()
	if !regexp.MustCompile(`(?s)(Redis|Valkey) \d+\..*taken and released.*Round trip +\d.*7s granted.*failover.*Unsafe .*noeviction`).MatchString(out) {
		t.Errorf("it printed\n%s", out)
	}
}

func TestWithNoStore(t *testing.T) {
	s := shell{t, "", t.TempDir()}
	s.start("run", "k", "--", "test", "-e", "dsync/locks.db").exits(0, "this host only")
	s.start("--version").exits(0, "").prints("dsync version")
	s.start("completion", "bash").exits(0, "").prints("complete")
	for _, name := range []string{"run", "elect", "leader", "members", "shards", "ls", "inspect", "evict", "rate", "check"} {
		s.start(name, "--help").exits(0, "").prints("Examples:")
	}
}
