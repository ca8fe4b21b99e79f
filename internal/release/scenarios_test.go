package release_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
)

// In each scenario, one of a and b is the old client and the other is the new.
var scenarios = []struct {
	name      string
	locksOnly bool // it needs no semaphore, rate, job or SetValue
	run       func(t *testing.T, s store, a, b side)
}{
	{"mutex", true, mutexExcludes},
	{"odd key", true, oddKeyIsTheSameKey},
	{"readers and writer", true, readersShareAndWriterExcludes},
	{"election", true, leaderIsSeenAndSucceeded},
	{"waiters", true, releaseAdmitsWaiter},
	{"evict", true, evictionFreesKey},
	{"contention", true, holdersNeverOverlap},
	{"group", true, membersAreReaders},
	{"edited leader", false, editedLeaderKeepsItsPlace},
	{"semaphore", false, permitsAreCountedTogether},
	{"once", false, onceRunsUntilReset},
	{"retention", false, onceIsForgottenAfterRetention},
	{"periodic", false, periodicRunsOnceInAPeriod},
	{"next period", false, periodicRunsInTheNextPeriod},
	{"rate", false, rateIsOneBudget},
	{"quota", false, pauseAndResetReachEveryClient},
}

func mutexExcludes(_ *testing.T, _ store, a, b side) {
	var token dsync.Token
	for range 4 {
		token = a.take("mutex", token)
		b.expect("try mutex", "busy")
		a.release()
		a, b = b, a
	}
}

// Every store escapes some of these bytes, and both clients must do it alike.
func oddKeyIsTheSameKey(t *testing.T, s store, a, b side) {
	a.key += "/{A}%2F:*'\\é\x00\xff/.."
	b.key = a.key
	mutexExcludes(t, s, a, b)
}

func readersShareAndWriterExcludes(_ *testing.T, _ store, a, b side) {
	first := a.take("read", 0)
	b.expect("try write", "busy")
	second := b.take("read", 0)
	a.release()
	a.expect("try write", "busy")
	b.release()

	writer := a.take("write", max(first, second))
	b.expect("try read", "busy")
	b.expect("try write", "busy")
	a.release()
	b.take("read", writer)
	b.release()
}

func leaderIsSeenAndSucceeded(t *testing.T, s store, a, b side) {
	first := a.take("campaign host-a:80", 0)
	b.send("wait campaign host-b:80")
	s.awaitWaiter(t, a.key)
	a.expect("leader", fmt.Sprintf("host-a:80 %s %v", a.name, first))
	a.release()
	second := b.granted(first)
	a.expect("leader", fmt.Sprintf("host-b:80 %s %v", b.name, second))
	a.expect("try campaign host-a:80", "busy")
	b.release()
	a.expect("leader", "none")
}

func releaseAdmitsWaiter(t *testing.T, s store, a, b side) {
	token := a.take("mutex", 0)
	for _, kind := range []string{"mutex", "read", "write"} {
		b.send("wait " + kind)
		s.awaitWaiter(t, a.key)
		a.release()
		token = b.granted(token)
		a, b = b, a
	}
	a.release()
}

func evictionFreesKey(_ *testing.T, _ store, a, b side) {
	token := a.take("mutex", 0)
	b.expect("inspect", fmt.Sprintf("%s 1/1 %v", a.name, token))
	b.expect("evict "+token.String(), "ok")
	b.take("mutex", token)
	b.release()
	a.expect("release", "lost")
}

func holdersNeverOverlap(t *testing.T, _ store, a, b side) {
	const turns = 12
	path := filepath.Join(t.TempDir(), "journal")
	storetest.Check(t, os.WriteFile(path, nil, 0o600))
	a.expect("contend "+path, "ok")
	b.expect("contend "+path, "ok")
	func() {
		defer a.expect("stop", "ok")
		defer b.expect("stop", "ok")
		storetest.Eventually(t, "the clients to take turns", func() bool { return countTurns(readJournal(t, path)) >= turns })
	}()

	journal := readJournal(t, path)
	var last dsync.Token
	for i := 0; i+1 < len(journal); i += 2 {
		if journal[i] != journal[i+1] {
			t.Fatalf("%v began to work before %v had finished", journal[i+1], journal[i])
		}
		if journal[i].token <= last {
			t.Fatalf("%v held the mutex after token %v", journal[i], last)
		}
		last = journal[i].token
	}
}

// An entry is a line of the journal. A holder writes one before its work and one after.
type entry struct {
	owner string
	token dsync.Token
}

func readJournal(t *testing.T, path string) (journal []entry) {
	text, err := os.ReadFile(path)
	storetest.Check(t, err)
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // it is still being written
		}
		var e entry
		_, err := fmt.Sscan(line, &e.owner, &e.token)
		storetest.Check(t, err)
		journal = append(journal, e)
	}
	return journal
}

// countTurns returns how often the mutex has passed from one client to the other.
func countTurns(journal []entry) (turns int) {
	for i := 1; i < len(journal); i++ {
		if journal[i].owner != journal[i-1].owner {
			turns++
		}
	}
	return turns
}

func permitsAreCountedTogether(t *testing.T, s store, a, b side) {
	first := a.take("permits 3 5", 0)
	b.expect("try permits 3 5", "busy")
	b.expect("try permits 3 9", "busy") // the holder's smaller size counts
	b.expect("try mutex", "busy")
	second := b.take("permits 2 5", 0)
	a.expect("try permits 1 5", "busy")
	b.expect("inspect", fmt.Sprintf("%s 3/5 %v, %s 2/5 %v", a.name, first, b.name, second))
	b.release()

	b.send("wait permits 3 5")
	s.awaitWaiter(t, a.key)
	a.release()
	b.granted(first)
	b.release()
}

func onceRunsUntilReset(_ *testing.T, _ store, a, b side) {
	a.expect("once 0s", "ran")
	b.expect("once 0s", "skipped")
	b.expect("reset", "ok")
	a.expect("once 1h", "ran")
	b.expect("once 1h", "skipped")
}

func onceIsForgottenAfterRetention(_ *testing.T, _ store, a, b side) {
	a.expect("once 50ms", "ran")
	b.eventually("once 1h", "ran")
	a.expect("once 1h", "skipped")
}

func periodicRunsOnceInAPeriod(_ *testing.T, _ store, a, b side) {
	const command = "periodic 80000h" // nine years, so that no period ends during the test
	a.expect(command, "ran")
	b.expect(command, "skipped")
}

func periodicRunsInTheNextPeriod(_ *testing.T, _ store, a, b side) {
	a.expect("periodic 50ms", "ran")
	b.eventually("periodic 50ms", "ran")
}

func rateIsOneBudget(t *testing.T, _ store, a, b side) {
	const command = "rate 1h 5" // one an hour, with a burst of five
	began := time.Now()
	for _, s := range []side{a, a, b, a, b} {
		s.expect(command, "ok")
	}
	for _, s := range []side{a, b} {
		expectRetry(t, s, command, time.Hour, began)
	}
}

// expectRetry checks that command is refused until d after a step that followed began.
func expectRetry(t *testing.T, s side, command string, d time.Duration, began time.Time) {
	t.Helper()
	reply := s.ask(command)
	wait, err := time.ParseDuration(strings.TrimPrefix(reply, "retry "))
	// The release rounds a store's clock down, so its wait can be a little longer than d.
	if err != nil || (d-wait).Abs() > time.Since(began)+time.Second {
		t.Errorf("the %s client replied %q, want a retry in %v", s.name, reply, d)
	}
}

// The release has no Pause, Adjust or Reset, but it must obey them. And when it has
// spent, a client at another rate must not go by a note that no longer holds.
func pauseAndResetReachEveryClient(t *testing.T, s store, a, _ side) {
	const command = "rate 1h 2"
	c, ctx := storetest.Open(t, s.url), t.Context()
	l := dsync.NewLimiter(c, a.key, dsync.Rate{N: 1, Per: time.Hour, Burst: 2})
	began := time.Now()
	storetest.Check(t, l.Pause(ctx, time.Hour))
	expectRetry(t, a, command, 2*time.Hour, began) // the pause, and then the time for one token
	storetest.Check(t, l.Reset(ctx))
	storetest.Check(t, l.Adjust(ctx, 1))
	a.eventually(command, "ok")

	// On a store that swaps, the new client's note can follow its reply.
	want := map[string]time.Duration{"old": 2 * time.Hour, "new": 2 * time.Minute}[a.name]
	storetest.Eventually(t, "the bucket to be full in "+want.String(), func() bool {
		status, err := dsync.NewLimiter(c, a.key, dsync.Rate{N: 1, Per: time.Minute, Burst: 2}).Status(ctx)
		storetest.Check(t, err)
		return (want - status.ResetAfter).Abs() <= time.Minute
	})
}
