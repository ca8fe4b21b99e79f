//go:build unix

package main_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func (s shell) awaitSIGTERM() {
	s.Helper()
	storetest.Eventually(s.T, "SIGTERM", func() bool { return s.read("termed") != "" })
}

func TestPreemptedLeaderLeadsUntilItsGroupHasStopped(t *testing.T) {
	t.Parallel()
	// The child dies of SIGTERM at once. The grandchild runs on until it is told to quit.
	const slow = `sh -c 'trap "echo >termed" TERM; echo ready; until [ -e quit ]; do sleep 0.02; done; rm quit; echo flushed >log' 2>/dev/null & wait`
	onEachStore(t, func(s shell) {
		low := s.start("elect", "--grace", "0", "--priority", "-2", "k", "low", "--", "sh", "-c", slow).prints("ready")
		high := s.start("elect", "--priority=-1", "k", "high", "--", "cat", "log")
		s.awaitSIGTERM()
		s.queued(2)
		s.start("leader", "k").exits(0, "").shows(`^low\n$`)
		s.touch("quit")
		high.exits(0, "").shows(`^flushed\n$`)
		low.prints("ready\nready\n")
		s.touch("quit")
		storetest.Receive(s.T, "dsync to exit", low.exited)
		// On a slow machine it also says which group it waits for.
		if said := low.stderr.String(); !low.ProcessState.Success() || !strings.Contains(said, "higher priority; campaigning again") {
			s.Errorf("%v, and it said %q", low.ProcessState, said)
		}
	})
}

func TestPreemptedGroupIsKilledAfterTheStopTimeout(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	low := s.start("elect", "--priority", "0", "--stop-timeout", "200ms", "k", "low", "--", "sh", "-c", stubborn).prints("ready")
	s.start("elect", "--priority", "1", "k", "high", "--", "sh", "-c", survivors).exits(0, "").shows(`^checked\n$`)
	if said := low.prints("ready\nready\n").stderr.String(); !strings.Contains(said, "after --stop-timeout 200ms; killing it") {
		t.Errorf("it said %q", said)
	}
}

func TestLossCutsTheStopTimeoutShort(t *testing.T) {
	t.Parallel()
	server, link := testredis.Start(t), faultproxy.New()
	defer link.Close()
	s := shell{t, server.URL, t.TempDir()}
	s.start("--store", "redis://"+link.Route(server.Addr), "--ttl", "4s", "elect", "--priority", "1", "k", "low", "--", "sh", "-c", stubborn).prints("ready")
	high := s.start("elect", "--priority", "2", "k", "high", "--", "sh", "-c", survivors)
	s.awaitSIGTERM()
	link.Drop()
	high.exits(0, "").shows(`^checked\n$`)
}

func TestLeaderThatIsToldToEndWhileSteppingDownExitsWithItsChildsCode(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	const script = `trap 'echo >termed' TERM; trap 'exit 3' INT; echo ready; while :; do sleep 0.02; done 2>/dev/null`
	low := s.start("elect", "--priority", "1", "k", "low", "--", "sh", "-c", script).prints("ready")
	high := s.start("elect", "--priority", "2", "k", "high", "--", "true")
	s.awaitSIGTERM()
	low.signal(syscall.SIGINT).exits(3, "")
	high.exits(0, "")
}

func TestLeaderWithNoPriorityIsNotDisplaced(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	plain := s.holding("elect", "k", "plain")
	s.start("elect", "--priority", "9", "k", "high", "--", "true")
	s.queued(2)
	s.start("ls", "dsync.priority/").exits(0, "").shows(`^KEY.*\n.* 9\n$`) // only one candidate has a rank
	plain.signal(syscall.SIGTERM).exits(143, "")
}

func TestWrongPriorityOrLimitIsRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	s := shell{t, "nosuch://", t.TempDir()}
	s.start("elect", "--priority", "high", "k", "v", "--", "true").exits(64, `"--priority" flag: it must be a whole number`)
	s.start("elect", "--stop-timeout", "1s", "k", "v", "--", "true").exits(64, "needs --priority")
	s.start("elect", "--priority", "1", "--stop-timeout", "-1s", "k", "v", "--", "true").exits(64, "negative")
	s.start("run", "--max-hold", "0", "k", "--", "true").exits(64, "--max-hold must be positive")
}
