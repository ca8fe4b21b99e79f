//go:build unix

package main_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func (p *process) says(text string) *process {
	p.t.Helper()
	storetest.Eventually(p.t, fmt.Sprintf("%q to say %q", p.Args[1:], text), func() bool { return strings.Contains(p.stderr.String(), text) })
	return p
}

// ends is exits for a process that logs.
func (p *process) ends(code int) {
	p.t.Helper()
	storetest.Receive(p.t, "dsync to exit", p.exited)
	if p.ProcessState.ExitCode() != code {
		p.t.Errorf("%v, and it said %q; want code %d", p.ProcessState, p.stderr.String(), code)
	}
}

// overdue gives the job "k" a starting point 25 hours ago, and returns the due time that is thus
// an hour old. The next one is so far off that a slow machine cannot replace the run under test.
func (s shell) overdue() string {
	s.Helper()
	scheme, _, _ := strings.Cut(s.url, ":")
	store, err := backend.Lookup(scheme)(s.Context(), s.url)
	storetest.Check(s.T, err)
	defer store.Close()
	session, err := store.Open(s.Context(), backend.Config{Namespace: "dsync", TTL: time.Minute, Log: func(string) {}})
	storetest.Check(s.T, err)
	due := time.Now().Add(-time.Hour).Truncate(time.Second)
	storetest.Check(s.T, session.Swap(s.Context(), "job:k", "", fmt.Sprintf("1 n %d 0 0 0 0 0", due.Add(-24*time.Hour).UnixNano()), 0))
	session.Close()
	return due.UTC().Format(time.RFC3339)
}

// replica starts a daily job that makes the overdue run.
func (s shell) replica(script string, flags ...string) *process {
	return s.start(slices.Concat([]string{"cron", "--catch-up", "2h"}, flags, []string{"@every 24h", "k", "--", "sh", "-c", script})...)
}

// stubbornOnce hangs in the first try, and in the next prints what is left of the first.
const stubbornOnce = `if [ -e pids ]; then ` + survivors + `; else ` + stubborn + `; fi`

func TestRunOfAKilledReplicaIsTakenOver(t *testing.T) {
	t.Parallel()
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	due := s.overdue()
	const script = `echo $DSYNC_DUE >>runs; ` + stubbornOnce
	first := s.replica(script, "--ttl", "4s").prints("ready")
	second, third := s.replica(script), s.replica(script)
	s.queued(3)
	first.signal(syscall.SIGKILL)

	storetest.Eventually(t, "the takeover", func() bool { return second.stdout.String()+third.stdout.String() != "" })
	if second.stdout.String() == "" {
		second, third = third, second
	}
	second.says(due + " has succeeded after").prints("checked").shows(`^checked\n$`)
	third.says(due + " has succeeded on ").says(fmt.Sprintf(":%d\n", second.Process.Pid)).says("the next due time is")
	if runs := s.read("runs"); runs != due+"\n"+due+"\n" {
		t.Errorf("the runs were due at %q, want %s twice", runs, due)
	}
	s.start("job", "k").exits(0, "").shows(`\nk +succeeded +` + due)
	third.signal(syscall.SIGTERM).ends(143)
}

func TestRunThatSIGTERMCutsShortIsTakenOverUnlessItExitsWithZero(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	due := s.overdue()
	const script = `trap 'echo >termed; until [ -e quit ]; do sleep 0.02; done; exit %d' TERM; echo $DSYNC_DUE; while :; do sleep 0.02; done 2>/dev/null`
	first := s.replica(fmt.Sprintf(script, 3)).prints(due).signal(syscall.SIGTERM)
	s.awaitSIGTERM()
	s.start("job", "k").exits(0, "").shows(`\nk +running `)
	s.touch("quit")
	first.says("left to be taken over").ends(3)
	s.start("job", "k").exits(2, "no replica has taken it over").shows(`\nk +interrupted `)

	s.replica(fmt.Sprintf(script, 0)).prints(due).signal(syscall.SIGTERM).ends(0)
	s.start("job", "k").exits(0, "").shows(`\nk +succeeded `)
}

func TestFailedRunIsRetried(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	due := s.overdue()
	p := s.replica(`echo $DSYNC_DUE >>runs; exit $(wc -l <runs)`, "--retries", "2", "--retry-pause", "10ms")
	p.says("has failed after").says("exit code 1; it will be retried in 10ms").says("exit code 3").says("the next due time is").signal(syscall.SIGTERM).ends(143)
	if runs := s.read("runs"); runs != strings.Repeat(due+"\n", 3) {
		t.Errorf("the runs were due at %q, want %s three times", runs, due)
	}
	s.start("job", "k").exits(2, "exit code 3")
}

func TestRunThatHangsIsDeadBeforeItsRetry(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.overdue()
	flags := []string{"--retries", "1", "--retry-pause", "0"}
	first := s.replica(stubbornOnce, append(flags, "--max-hold", "2s")...).prints("ready")
	second := s.replica(survivors, flags...)
	first.says("has failed: it was stopped after --max-hold 2s")
	printed := func() string { return first.stdout.String() + second.stdout.String() } // either may make the retry
	storetest.Eventually(t, "the retry", func() bool { return strings.Contains(printed(), "checked") })
	if got := printed(); got != "ready\nchecked\n" {
		t.Errorf("the tries printed %q", got)
	}
}

func TestLateRunIsSkippedAndLogged(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	due := s.overdue()
	s.replica("true", "--catch-up", "30m").says(due + " was skipped, because no replica started it within --catch-up 30m\n").says("the next due time is")
	s.start("job", "k").exits(1, "never run")
}

func TestCronRunsAtEachDueTime(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.start("cron", "@every 1s", "k", "--", "sh", "-c", "echo $DSYNC_KEY").prints("k\nk\n")
}

func TestLogShowsTimesInTheZoneOfTheSchedule(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ tz, spec, want string }{
		{"UTC", "CRON_TZ=Asia/Tokyo @yearly", "T00:00:00+09:00"},
		{"Asia/Tokyo\r\n", "@yearly", "T00:00:00+09:00"},
		{"utc", "@yearly", "T00:00:00Z"},
	} {
		s := shell{t, testsqlite.New(t).URL, t.TempDir()}
		s.start("cron", "--tz", c.tz, c.spec, "k", "--", "true").says(c.want)
	}
}

func TestWrongCronLineIsRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	s := shell{t, "nosuch://", t.TempDir()}
	s.touch("file")
	s.script("dsync cron 0 2 * * * k -- true").exits(64, "put the schedule in quotes")
	s.start("cron", "@daily", "k", "true").exits(64, "usage: dsync cron")
	s.start("cron", "@daily", "k", "--", "no-such-command").exits(127, "no-such-command")
	s.start("cron", "k", "30 2 * * *", "--", "true").exits(64, "put the schedule before the key")
	s.start("cron", "61 * * * *", "k", "--", "true").exits(64, "61")
	for flag, complaint := range map[string]string{
		"--tz=Mars/Base": `unknown time zone "Mars/Base"`, "--tz=": "unknown time zone", "--tz=Local": "unknown time zone",
		"--retries=-1": "from 0 to", "--retry-pause=1s": "needs --retries", "--catch-up=-1s": "negative", "--max-hold=0": "positive",
	} {
		s.start("cron", flag, "@daily", "k", "--", "true").exits(64, complaint)
	}
}
