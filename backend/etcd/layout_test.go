package etcd_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

func TestFormat1(t *testing.T) {
	s := testetcd.Start(t)
	for _, kv := range [][2]string{
		{"dsync/a%2F%7Bb%7D/7-2", "dsync1 2 3 1700000000000 3 oldv"},
		{"dsync/a%2F%7Bb%7D/7-1", "dsync1 1 1 1700000000001 4 next"},
		{"dsync/#cells/once:job", storetest.Mark},
		{"dsync/#cells/once:newer", "2 x"},
	} {
		storetest.Check(t, testetcd.Etcdctl(t, s, "put", kv[0], kv[1]).Run())
	}
	storetest.HonoursPlanted(t, s.URL)
	written, err := testetcd.Etcdctl(t, s, "get", "--prefix", "dsync/a").Output()
	if storetest.Check(t, err); !regexp.MustCompile(`^dsync/a%2F%7Bb%7D/[0-9a-f]+-[0-9a-f]+\ndsync1 1 1 \d+ 2 me\n$`).Match(written) {
		t.Errorf("the queue is %q", written)
	}

	storetest.Member(t, s.URL, "second")
	written, err = testetcd.Etcdctl(t, s, "get", "--prefix", "dsync/group").Output()
	if storetest.Check(t, err); !regexp.MustCompile(`^dsync/group/[0-9a-f]+-[0-9a-f]+\ndsync1 1 9223372036854775807 \d{13} 2 mesecond\n$`).Match(written) {
		t.Errorf("the group is %q", written)
	}
}

func TestFormat1OfACountedClaim(t *testing.T) {
	s := testetcd.Start(t)
	for _, kv := range [][2]string{
		{"dsync/k/8of20.7-1", "dsync1 8 20 1700000000000 3 new"},
		{"dsync/k/7-2", "dsync1 4 20 1700000000001 3 old"},
	} {
		storetest.Check(t, testetcd.Etcdctl(t, s, "put", kv[0], kv[1]).Run())
	}
	permits := dsync.NewSemaphore(storetest.Open(t, s.URL, dsync.WithOwner("me")), "k", 20)
	l, err := permits.TryAcquire(t.Context(), 8)
	storetest.Check(t, err)
	if _, err := permits.TryAcquire(t.Context(), 1); !errors.Is(err, dsync.ErrBusy) {
		t.Errorf("with all 20 permits held: %v", err)
	}
	written, err := testetcd.Etcdctl(t, s, "get", "--prefix", "dsync/k/").Output()
	if storetest.Check(t, err); !regexp.MustCompile(`(?m)^dsync/k/8of20\.[0-9a-f]+-[0-9a-f]+\ndsync1 8 20 \d+ 2 me$`).Match(written) {
		t.Errorf("the queue is %q", written)
	}
	storetest.Check(t, l.Release())
}

// Reading a queue costs the server a step for every name that it has had.
func TestNamesAreReused(t *testing.T) {
	s := testetcd.Start(t)
	c, names := storetest.Open(t, s.URL), make(map[string]bool)
	for range 3 {
		l := storetest.Lock(t, c, "k")
		name, err := testetcd.Etcdctl(t, s, "get", "--prefix", "--keys-only", "dsync/k/").Output()
		storetest.Check(t, errors.Join(err, l.Release()))
		names[string(name)] = true
	}
	if len(names) != 1 {
		t.Errorf("the claims were %v", names)
	}
}
