//go:build unix

package main_test

import (
	"testing"

	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// A wrong burst makes status look like a pause, and makes a pause last longer.
func TestRateCommandsPointOutTheBurst(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	s.script("dsync run --rate 1/h --burst 2 k -- true").exits(0, "")
	s.script("dsync rate status k --rate 1/h").exits(0, "")
	s.script("dsync run --rate 1/h --burst 2 k -- true").exits(0, "")
	s.script("dsync rate status k --rate 1/h").exits(0, "--burst was not given")
	s.script("dsync rate status k --rate 1/h --burst 1").exits(0, "")
	s.script("dsync rate status k --rate 1/h --json").exits(0, "")
	s.script("dsync rate pause k 2s --rate 100/1h --burst 100").exits(0, "at least 2s, and emptied a burst of 100, which takes 1h to refill")
}

func TestMistakesPointToWhatWasMeant(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	s.holding("run", "orders/1")
	s.script("dsync ls 'orders/*'").exits(0, "a prefix has no wildcards")
	s.script("dsync ls -w --interval 0s").exits(64, "--interval must be positive (see dsync ls --help)")
	for line, advice := range map[string]string{
		"unlock k":        "evict",
		"status":          "ls",
		"rate resume k":   `to end a pause, use "dsync rate reset"`,
		"rate pause k":    "(see dsync rate pause --help)",
		"run --graec 1 k": "(see dsync run --help)",
		"nonsense":        "(see dsync --help)",
	} {
		s.script("dsync "+line).exits(64, advice)
	}
}

func TestMissingDashIsNamed(t *testing.T) {
	t.Parallel()
	s := shell{t, "nosuch://", t.TempDir()}
	for _, start := range []string{"dsync run k", "dsync cron @daily k", "dsync elect k v"} {
		s.script(start+" echo hi").exits(64, "put -- before the command")
		s.script(start+" sh -c 'echo hi'").exits(64, "put -- before the command")
		s.script(start+" --graec 1 -- true").exits(64, "unknown flag: --graec (see")
	}
}
