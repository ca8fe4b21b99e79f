package etcd_test

import (
	"regexp"
	"testing"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestFormat1(t *testing.T) {
	s := testserver.Etcd(t)
	for _, kv := range [][2]string{
		{"dsync/a%2F%7Bb%7D/7-2", "dsync1 2 3 1700000000000 3 oldv"},
		{"dsync/a%2F%7Bb%7D/7-1", "dsync1 1 1 1700000000001 4 next"},
		{"dsync/#cells/once:job", storetest.Mark},
		{"dsync/#cells/once:newer", "2 x"},
	} {
		storetest.Check(t, testserver.Etcdctl(t, s, "put", kv[0], kv[1]).Run())
	}
	storetest.HonoursPlanted(t, s.URL)
	written, err := testserver.Etcdctl(t, s, "get", "--prefix", "dsync/a").Output()
	if storetest.Check(t, err); !regexp.MustCompile(`^dsync/a%2F%7Bb%7D/[0-9a-f]+-[0-9a-f]+\ndsync1 1 1 \d+ 2 me\n$`).Match(written) {
		t.Errorf("the queue is %q", written)
	}
}
