//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func TestMaxHoldKillsTheGroupWellBeforeTheKeyIsFreed(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	// The key is freed 3 s after SIGTERM, which is also the grace.
	first := s.start("run", "--ttl", "30s", "--grace", "3s", "--max-hold", "1s", "k", "--", "sh", "-c", stubborn).prints("ready")
	s.start("run", "k", "--", "sh", "-c", "echo >started; "+survivors).exits(0, "").shows(`^checked\n$`)
	first.exits(76, `key "k": it was held for longer than --max-hold 1s`)
	termed, err := os.Stat(filepath.Join(s.dir, "termed"))
	storetest.Check(t, err)
	started, err := os.Stat(filepath.Join(s.dir, "started"))
	storetest.Check(t, err)
	if gap := started.ModTime().Sub(termed.ModTime()); gap > 2700*time.Millisecond {
		t.Errorf("the successor started %v after SIGTERM, so SIGKILL had no margin", gap)
	}
}

func TestMaxHoldAppliesInEveryMode(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	var runs []*process
	for _, mode := range []string{"--shared", "--size=2", "--every=87600h", "--rate=1/s"} {
		runs = append(runs, s.start("run", mode, "--max-hold", "100ms", "key"+mode, "--", "sleep", "100"))
	}
	for _, p := range runs {
		p.exits(76, "--max-hold 100ms")
	}
	s.start("run", "--every=87600h", "--max-hold", "1m", "key--every=87600h", "--", "sh", "-c", "exit 7").exits(7, "")
}
