//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

func TestGraceIsTheTimeUntilSIGKILL(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	const beats = `trap 'echo >termed' TERM; echo ready; while :; do echo >beat; sleep 0.02; done 2>/dev/null`
	p := s.start("run", "--ttl", "10s", "--grace", "1s", "k", "--", "sh", "-c", beats).prints("ready")
	s.start("evict", "k", s.claims("k")[0].Token).exits(0, "")
	p.exits(76, "lost")
	termed, err := os.Stat(filepath.Join(s.dir, "termed"))
	storetest.Check(t, err)
	beat, err := os.Stat(filepath.Join(s.dir, "beat"))
	storetest.Check(t, err)
	if lived := beat.ModTime().Sub(termed.ModTime()); lived < 600*time.Millisecond { // the default would be 500 ms
		t.Errorf("the command lived for %v after SIGTERM", lived)
	}
}

func TestGraceBeyondTheTTLIsRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	s := shell{t, "nosuch://", t.TempDir()}
	s.start("run", "--grace", "1501ms", "k", "--", "true").exits(64, "needs --ttl 16s or more")
	s.start("elect", "--grace", "30s", "--ttl", "1m", "k", "v", "--", "true").exits(64, "needs --ttl 5m or more")
	s.start("run", "--grace", "3h", "k", "--", "true").exits(64, "longest TTL")
	s.start("run", "--grace", "-1s", "k", "--", "true").exits(64, "negative")
	s.start("run", "--grace", "5", "k", "--", "true").exits(64, "a number and a unit")
	s.start("run", "--grace", "1.5s", "k", "--", "true").exits(64, "unknown URL scheme")
}

func TestGraceCountsOnTheTTLThatTheStoreGranted(t *testing.T) {
	t.Parallel()
	t.Run("a cap", func(t *testing.T) {
		s := shell{t, testzookeeper.Start(t, "maxSessionTimeout=60000").URL, t.TempDir()}
		s.start("run", "--ttl", "10m", "--grace", "30s", "k", "--", "echo", "ran").exits(64, "raise the store's limit").shows(`^$`)
	})
	t.Run("a margin", func(t *testing.T) {
		url := "redlock://" + testredis.Start(t).Addr + "," + testredis.Start(t).Addr + "," + testredis.Start(t).Addr + "?restart_delay=0s"
		s := shell{t, url, t.TempDir()}
		s.start("run", "--ttl", "30s", "--grace", "3s", "k", "--", "echo", "ran").
			exits(64, "needs a TTL of 30s, but the store granted 29.698s of the 30s asked, which allows 2.969s; try --ttl 31s").shows(`^$`)
		s.start("run", "--ttl", "31s", "--grace", "3s", "k", "--", "true").exits(0, "")
	})
}
