//go:build unix

package main_test

import (
	"encoding/json"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestRunKeepsToItsRate(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		s.script("dsync run --rate 5/hour even -- sh -c 'exit 3'").exits(3, "")
		s.script("dsync run --rate 5/hour --no-wait even -- echo ran").exits(75, "without --burst, runs start at least 12m apart").shows(`^$`)
		s.script("dsync run --rate 5/hour --wait 10m even -- true").exits(75, "retry after 1") // at once, since ten minutes would not do

		const burst = "dsync run --rate 5/hour --burst 2 --no-wait burst -- echo ran;"
		s.script(strings.Repeat(burst, 3)).exits(75, `rate exceeded: key "burst" at 5/1h`).shows(`^ran\nran\n$`)

		began := time.Now()
		s.script(strings.Repeat("dsync run --rate 4/s paced -- true &&", 3)+"true").exits(0, "")
		if took := time.Since(began); took < 500*time.Millisecond {
			s.Errorf("three runs at 4/s took %v", took)
		}
	})
}

func TestRateAndLockBothBoundRuns(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	for mode, admitted := range map[string]int{"--size=1": 1, "--size=2": 2, "--shared": 3} {
		args := []string{"run", mode, "--rate", "1/h", "--burst", "3", "--no-wait", "k" + mode}
		for range admitted {
			s.holding(args...)
		}
		complaint := "held by"
		if mode == "--shared" {
			complaint = "rate exceeded"
		}
		s.start(append(args, "--", "true")...).exits(75, complaint)
		s.start("rate", "status", "--rate", "1/h", "--burst", "3", "k"+mode).exits(0, "").shows(`1/1h +3 +` + "210"[admitted-1:admitted] + ` `)
	}
}

func TestRateCommandsActOnAProgramsLimiter(t *testing.T) {
	t.Parallel()
	const key = "api\x1b[2J\xff"
	onEachStore(t, func(s shell) {
		limiter := dsync.NewLimiter(storetest.Open(s.T, s.url), key, dsync.Rate{N: 10, Per: 10 * time.Hour, Burst: 4})
		rate := func(args ...string) *process {
			return s.start(append(append([]string{"rate"}, args...), "--rate", "1/h", "--burst", "4")...)
		}
		storetest.Check(s.T, limiter.WaitN(s.Context(), 3))
		rate("status", key).exits(0, "").shows(`^KEY +RATE +BURST +REMAINING +NEXT-IN +FULL-IN\n"api\\x1b\[2J\\xff" +1/1h +4 +1 +0s +(3h0m0s|2h59m\d+s)\n$`)

		rate("pause", key, "1 day").exits(0, `paused key "api\x1b[2J\xff"`)
		if refusal, ok := errors.AsType[*dsync.RateError](limiter.TryWait(s.Context())); !ok || refusal.RetryAfter.Round(time.Hour) != 25*time.Hour {
			s.Errorf("after the pause, the refusal is %v", refusal)
		}
		var status struct {
			Key              []byte `json:"key_base64"`
			Burst, Remaining int
			Retry            float64 `json:"retry_after_seconds"`
			Reset            float64 `json:"reset_after_seconds"`
		}
		storetest.Check(s.T, json.Unmarshal([]byte(rate("status", "--json", key).exits(0, "").stdout.String()), &status))
		if string(status.Key) != key || status.Burst != 4 || status.Remaining != 0 || int(status.Retry/3600+.5) != 25 || int(status.Reset/3600+.5) != 28 {
			s.Errorf("the status is %+v", status)
		}

		rate("reset", key).exits(0, "")
		if status, err := limiter.Status(s.Context()); err != nil || status.Remaining != 4 {
			s.Errorf("after the reset: %+v, %v", status, err)
		}
	})
}

func TestWaitForARateShowsOnTheTerminalAndEndsOnASignal(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	s.start("run", "--rate", "1/h", "k", "--", "true").exits(0, "")
	s.onTerminal(`trap : INT; "$0" run --rate 1/h k -- true; echo code $?`, [2]string{"its rate is used up", "\x03"}, [2]string{"code 130", ""})
	waiter := s.start("run", "--rate", "1/h", "k", "--", "true")
	s.queued(1)
	waiter.signal(syscall.SIGTERM).exits(143, "")
	s.start("rate", "status", "--rate", "1/h", "k").exits(0, "").shows(` (1h0m0s|59m\d+s)\n$`) // neither waiter has spent
}

func TestWrongUsageOfRatesAndWatches(t *testing.T) {
	t.Parallel()
	s := shell{t, "nosuch://", t.TempDir()}
	for line, complaint := range map[string]string{
		"run --rate 100 k -- true":               "a count and a period",
		"run --burst 5 k -- true":                "--burst needs --rate",
		"run --rate 1/s --burst 0 k -- true":     "--burst must be positive",
		"run --rate 1/s --every 1h k -- true":    "[every rate]",
		"rate":                                   "usage: dsync rate status|reset|pause",
		"rate stats k --rate 1/s":                "usage: dsync rate status|reset|pause",
		"rate status k":                          "the store does not keep them",
		"rate pause k --rate 1/s":                "usage: dsync rate pause KEY DURATION",
		"rate pause k 30 --rate 1/s":             "a number and a unit",
		"rate pause k 0s --rate 1/s":             "dsync rate reset",
		"rate pause k 1s --rate 1/s --brust 100": "unknown flag",
		"ls --watch --interval 0":                "must be positive",
		"ls --interval 5s":                       "needs --watch",
	} {
		s.start(strings.Fields(line)...).exits(64, complaint)
	}
}
