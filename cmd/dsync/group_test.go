//go:build unix

package main_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

// worker outlives its parent by 0.7 s whatever signal it gets, and then writes log.
const worker = `trap : HUP INT QUIT TERM USR1 USR2; echo $PPID >leader; echo ready
while kill -0 $PPID; do sleep 0.05; done; sleep 0.7; echo flushed >log`

func TestLockOutlastsTheWorkAfterAnySignal(t *testing.T) {
	t.Parallel()
	const dies, exits = `ulimit -c 0`, `trap 'exit 3' HUP INT QUIT TERM USR1 USR2`
	type ending struct {
		leader string
		signal syscall.Signal
		direct bool // the signal goes to the child, and not to dsync
		code   int
	}
	endings := []ending{
		{dies, syscall.SIGTERM, false, 143}, {dies, syscall.SIGHUP, false, 129},
		{dies, syscall.SIGKILL, true, 137}, {`trap 'exit 130' INT`, syscall.SIGINT, true, 130},
	}
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2} {
		endings = append(endings, ending{exits, sig, false, 3})
	}
	// They wind down side by side, each in a folder and on a key of its own.
	url := testsqlite.New(t).URL
	var checks []func()
	for i, e := range endings {
		s, key := shell{t, url, t.TempDir()}, strconv.Itoa(i)
		first := s.start("run", key, "--", "sh", "-c", e.leader+`; sh -c "$0" 2>/dev/null & wait`, worker).prints("ready")
		pid := first.Process.Pid
		if e.direct {
			pid, _ = strconv.Atoi(strings.TrimSpace(s.read("leader")))
		}
		if pid <= 0 {
			t.Fatal("the worker wrote no process ID")
		}
		storetest.Check(t, syscall.Kill(pid, e.signal))
		second := s.start("run", key, "--", "cat", "log")
		checks = append(checks, func() {
			first.exits(e.code, "")
			if second.exits(0, "").stdout.String() != "flushed\n" {
				t.Errorf("%+v: the successor started first", e)
			}
		})
	}
	for _, check := range checks {
		check()
	}
}

func TestGroupThatLingersIsNamedAndResumed(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	p := s.start("run", "k", "--", "sh", "-c", `(until [ -e quit ]; do sleep 0.05; done) & echo $$; kill -9 $$`)
	storetest.Eventually(t, "the explanation", func() bool { return p.stderr.String() != "" })
	named := regexp.MustCompile(`-- -(\d+)\n`).FindStringSubmatch(p.stderr.String())
	if named == nil || named[1]+"\n" != p.stdout.String() {
		t.Fatalf("the group is %s, and it said %q", p.stdout.String(), p.stderr.String())
	}
	group, _ := strconv.Atoi(named[1])
	storetest.Check(t, syscall.Kill(-group, syscall.SIGTSTP))
	s.start("run", "--no-wait", "k", "--", "true").exits(75, "busy")
	s.touch("quit")
	p.exits(137, "the lock is held until")
}

func TestChildThatExitsByItselfLeavesItsBackgroundRunning(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	const background = `(until [ -e quit ]; do [ -e here ] || exit; sleep 0.05; done; echo survived >log) >/dev/null 2>&1 &`
	s.touch("here")
	s.start("run", "k", "--", "sh", "-c", background+`trap 'exit 255' WINCH; echo ready; wait`).prints("ready").signal(syscall.SIGWINCH).exits(255, "")
	s.touch("quit")
	storetest.Eventually(t, "the background to finish", func() bool { return s.read("log") != "" })
}

// orphans leaves 50 orphans, and waits until none of them exists, even as a zombie.
const orphans = `for i in $(seq 50); do (true & echo $! >>pids); done
for pid in $(cat pids); do while kill -0 $pid 2>/dev/null; do sleep 0.02; done; done`

func TestOrphansAreReaped(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.start("run", "k", "--", "sh", "-c", orphans+"; exit 7").exits(7, "")
}

func TestInheritedChildrenAreReapedDuringTheWait(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.holding("run", "k")
	p := s.script(`sleep 0.1 & echo $!; exec dsync run k -- true`).prints("\n")
	s.script(fmt.Sprintf("while kill -0 %s 2>/dev/null; do sleep 0.02; done", strings.TrimSpace(p.stdout.String()))).exits(0, "")
	p.signal(syscall.SIGTERM).exits(143, "")
}
