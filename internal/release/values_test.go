package release_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
)

// The release has no SetValue and no groups, so a third client makes those claims.

func editedLeaderKeepsItsPlace(t *testing.T, s store, a, b side) {
	l, err := dsync.NewElection(storetest.Open(t, s.url, dsync.WithOwner("third")), a.key).Campaign(t.Context(), "v1")
	storetest.Check(t, err)
	storetest.Check(t, l.SetValue(t.Context(), "v2"))
	a.expect("leader", fmt.Sprintf("v2 third %v", l.Token()))
	a.expect("try mutex", "busy")

	a.send("wait campaign next")
	s.awaitWaiter(t, a.key)
	replied := make(chan error, 1)
	go func() {
		_, err := a.replies.Peek(1)
		replied <- err
	}()
	for _, value := range []string{"v3", "v3", "v4"} {
		storetest.Check(t, l.SetValue(t.Context(), value))
		b.expect("leader", fmt.Sprintf("%s third %v", value, l.Token()))
	}
	if storetest.Keeps(t, l, 100*time.Millisecond); len(replied) > 0 {
		t.Fatalf("the %s client stopped waiting behind the edited leader: %s", a.name, a.reply())
	}
	b.expect("evict "+l.Token().String(), "ok")
	storetest.Check(t, storetest.Receive(t, "the waiter's reply", replied))
	a.granted(l.Token())
	if err := l.SetValue(t.Context(), "v5"); !errors.Is(err, dsync.ErrLost) {
		t.Errorf("after an eviction, SetValue returned %v", err)
	}
	a.release()
	b.expect("leader", "none")
}

func membersAreReaders(t *testing.T, s store, a, b side) {
	group := dsync.NewGroup(storetest.Open(t, s.url, dsync.WithOwner("third")), a.key)
	first, err1 := group.Join(t.Context(), "one")
	second, err2 := group.Join(t.Context(), "two")
	storetest.Check(t, errors.Join(err1, err2))
	want := dsync.Member{Value: "two", Owner: "third", Token: second.Token()}
	if !s.locksOnly {
		want.Value = "edited"
		storetest.Check(t, errors.Join(first.SetValue(t.Context(), "edited"), second.SetValue(t.Context(), "edited")))
	}
	a.expect("inspect", fmt.Sprintf("third 1/%d %v, third 1/%[1]d %[3]v", int64(math.MaxInt64), first.Token(), second.Token()))
	a.expect("try write", "busy")
	a.take("read", 0)
	a.release()

	a.expect("evict "+first.Token().String(), "ok")
	if members, err := group.Members(t.Context()); len(members) != 1 || members[0] != want {
		t.Errorf("the members are %+v (%v), want %+v", members, err, want)
	}
	b.send("wait write")
	s.awaitWaiter(t, a.key)
	storetest.Check(t, second.Release())
	b.granted(second.Token())
	b.release()
}
