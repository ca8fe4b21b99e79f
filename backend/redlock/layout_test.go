package redlock_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
)

func TestFormat1(t *testing.T) {
	servers := start(t)
	for _, s := range servers[:2] {
		s.Command("HSET", "dsync:r:{a/%7Bb%7D}", "h", "1 8000000000000000", "c:S.1", "9000000000000 1 8000000000000000 c 3 oldv")
		s.Command("HSET", "dsync:r:{a/%7Bb%7D}", "e:7000000000000000", "9000000000000")
		s.Command("HSET", "dsync:r:{newer}", "h", "2 1")
	}
	c := storetest.Open(t, servers.url())
	leader, err := dsync.NewElection(c, "a/{b}").Leader(t.Context())
	if want := (dsync.Leader{Value: "v", Owner: "old", Token: 8000000000000000 << 8}); err != nil || leader != want {
		t.Fatalf("the leader is %+v, %v", leader, err)
	}
	if _, err := dsync.NewMutex(c, "a/{b}").TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) {
		t.Errorf("behind the holder: %v", err)
	}
	storetest.Check(t, c.Evict(t.Context(), "a/{b}", leader.Token))
	if l := storetest.Lock(t, c, "a/{b}"); l.Token() <= leader.Token {
		t.Errorf("token %d came after %d", l.Token(), leader.Token)
	}
	if _, err := dsync.NewMutex(c, "newer").Acquire(t.Context()); err == nil || !strings.Contains(err.Error(), "format 1") {
		t.Errorf("votes in another format give %v", err)
	}
}

func TestFormat1OfAMember(t *testing.T) {
	servers := start(t)
	l := storetest.Member(t, servers.url())
	vote := regexp.MustCompile(`c:\w+\.\d+\|\d+ \d+ \d+ s 02 mefirst(\||$)`)
	storetest.Eventually(t, "a vote in format 1", func() bool {
		return vote.MatchString(strings.Join(servers[0].Command("HGETALL", "dsync:r:{group}"), "|"))
	})
	if err := l.SetValue(t.Context(), "second"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("SetValue returned %v", err)
	}
}

func TestHeaderPastLuasPrecisionGrantsNothing(t *testing.T) {
	servers := start(t)
	for _, s := range servers {
		s.Command("HSET", "dsync:r:{k}", "h", "1 9007199254740992")
	}
	if _, err := dsync.NewMutex(storetest.Open(t, servers.url()), "k").TryAcquire(t.Context()); err == nil || !strings.Contains(err.Error(), "format 1") {
		t.Errorf("got %v", err)
	}
}
