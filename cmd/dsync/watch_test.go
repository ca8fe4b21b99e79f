//go:build unix

package main_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func TestWatchFollowsTheStoreThroughAnOutage(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	s := shell{t, server.URL, t.TempDir()}
	table := s.start("ls", "--watch", "--interval", "50ms").prints("VALUE\n\nKEY")
	lines := s.start("ls", "--watch", "--interval", "50ms", "--json").prints("[]\n[]\n")
	server.Kill()
	for _, p := range []*process{table, lines} {
		storetest.Eventually(t, "the outage", func() bool { return strings.Contains(p.stderr.String(), "still watching") })
	}
	server.Start()
	s.holding("run", "after\x1b[2J")

	table.prints(`"after\x1b[2J"  held`)
	if said := table.stderr.String(); !strings.HasPrefix(said, "dsync: no key has") || strings.Count(said, "\n") > 3 || strings.Contains(table.stdout.String(), "\x1b") {
		t.Errorf("it said %q, and printed %q", said, table.stdout.String())
	}
	lines.prints("after").signal(syscall.SIGTERM).exits(143, "still watching")
	for line := range strings.Lines(lines.stdout.String()) {
		var claims []claim
		if err := json.Unmarshal([]byte(line), &claims); err != nil || claims == nil {
			t.Errorf("%q is not an array: %v", line, err)
		}
	}
}

func TestWatchRedrawsATerminalWithWhatFits(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	c := storetest.Open(t, s.url)
	for i := range 30 {
		defer storetest.Lock(t, c, fmt.Sprintf("key%02d", i)).Release() //nolint:errcheck // only so that the client closes at once
	}
	s.onTerminal(`trap : INT; TERM=xterm "$0" ls --watch --interval 50ms; echo code $?`,
		[2]string{"key17", ""}, [2]string{"and 12 more\r\n\x1b[?7h\x1b[H\x1b[J", "\x03"}, [2]string{"code 130", ""})
}
