package redis_test

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestFormat1(t *testing.T) {
	s := testredis.Start(t)
	s.Command("HSET", "dsync:q:{a/%7Bb%7D}",
		"h", "1 1700000000000002 9000000000000 9000000000000 1 2 0 2 0000000000000003=1",
		"c:S.1", "1700000000000001 9000000000000 0 0000000000000002 0000000000000003 0 3 oldv",
		"c:S.2", "1700000000000002 9000000000000 1 0000000000000001 0000000000000001 0 4 next",
		"w:1", "S.2")
	s.Command("MSET", "dsync:c:{once:job}", storetest.Mark, "dsync:c:{once:newer}", "2 x")
	storetest.HonoursPlanted(t, s.URL)
	written := strings.Join(s.Command("HGETALL", "dsync:q:{a/%7Bb%7D}"), "|")
	if !regexp.MustCompile(`c:\w+\.\d+\|\d+ \d+ 0 0000000000000001 0000000000000001 0 2 me`).MatchString(written) {
		t.Errorf("the hash is %q", written)
	}

	s.Command("HSET", "dsync:q:{sole}", "h", "1 1700000000000001", "s:S.3", "1700000000000001 9000000000000 0 0000000000000001 0000000000000001 0 3 old")
	if _, err := dsync.NewMutex(storetest.Open(t, s.URL), "sole").TryAcquire(t.Context()); !errors.Is(err, dsync.ErrBusy) {
		t.Errorf("behind a sole claim: %v", err)
	}
}

func TestFormat1OfAMember(t *testing.T) {
	s := testredis.Start(t)
	l := storetest.Member(t, s.URL)
	expect := func(want string) {
		t.Helper()
		written := strings.Join(s.Command("HGETALL", "dsync:q:{group}"), "|")
		if !regexp.MustCompile(`c:\w+\.\d+\|\d+ \d+ 0 0000000000000001 7fffffffffffffff 1 ` + want + `(\||$)`).MatchString(written) {
			t.Errorf("the hash is %q, want a claim that ends in %q", written, want)
		}
	}
	expect("2 mefirst")
	for edits := 1; edits <= 64; edits++ {
		storetest.Check(t, l.SetValue(t.Context(), "v"))
		if want, ok := map[int]string{1: "02 mev", 2: "002 mev", 63: "0{63}2 mev", 64: "2 mev"}[edits]; ok {
			expect(want)
		}
	}
}

func TestFormat1OfARate(t *testing.T) {
	s := testredis.Start(t)
	const rate, note = "dsync:c:{rate:a/%7Bb%7D}", "dsync:c:{rate:a/%7Bb%7D}:note"
	// It is paused until 4000000000 s, and then owes three tokens of a second each.
	s.Command("MSET", rate, "1 4000000003000000001", note, "1 4000000003000000001 1000000000 1700000000000000000 4000000000000000001")
	step := take("a/{b}", time.Minute, 1)
	step.Limit = math.MaxInt64
	got := spend(t, openSession(t, s.URL), step)[0]
	if want := (backend.Outcome{Taken: 1, Now: got.Now, Full: 4000000240000000001, Paused: 4000000000000000001}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	want := []string{"1 4000000240000000001", fmt.Sprint("1 4000000240000000001 60000000000 ", got.Now, " 4000000000000000001")}
	if written := s.Command("MGET", rate, note); !slices.Equal(written, want) {
		t.Errorf("the cells hold %q, want %q", written, want)
	}
}

func TestDamagedHeaderGrantsNothing(t *testing.T) {
	s := testredis.Start(t)
	c := storetest.Open(t, s.URL)
	const totals = "1 1700000000000001 9000000000000 9000000000000 1 1 0 1"
	writer := []string{"c:S.1", "1700000000000001 9000000000000 0 0000000000000001 0000000000000001 0 3 old"}
	for key, fields := range map[string][]string{
		"no limits":      append([]string{"h", totals}, writer...),
		"no count":       append([]string{"h", totals + " 0000000000000001"}, writer...),
		"short limit":    append([]string{"h", totals + " 1=1"}, writer...),
		"past precision": {"h", "1 9007199254740992"},
	} {
		s.Command(append([]string{"HSET", "dsync:q:{" + key + "}"}, fields...)...)
		if _, err := dsync.NewRWMutex(c, key).TryAcquireRead(t.Context()); err == nil || !strings.Contains(err.Error(), "format 1") {
			t.Errorf("%s: a reader gets %v", key, err)
		}
	}
}
