package zookeeper_test

import (
	"io"
	"log"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

func TestFormat1(t *testing.T) {
	s := testzookeeper.Start(t)
	conn, _, err := zk.Connect([]string{s.Addr}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	storetest.Check(t, err)
	defer conn.Close()
	const queue = "/dsync/a%2F%7Bb%7D"
	for _, node := range [][2]string{
		{"/dsync"}, {queue},
		{queue + "/dsync-7-2-2-3-lock-", "dsync1 2 3 1700000000000 3 oldv"},
		{queue + "/dsync-7-1-1-1-lock-", "dsync1 1 1 1700000000001 4 next"},
		{"/dsync/#cells"},
		{"/dsync/#cells/once:job"}, {"/dsync/#cells/once:job/312039323233333732303336383534373735383037", "0"},
		{"/dsync/#cells/once:newer"}, {"/dsync/#cells/once:newer/322078", "0"},
	} {
		flags := int32(zk.FlagPersistent)
		if strings.HasSuffix(node[0], "lock-") {
			flags = zk.FlagEphemeralSequential
		}
		_, err := conn.Create(node[0], []byte(node[1]), flags, zk.WorldACL(zk.PermAll))
		storetest.Check(t, err)
	}
	storetest.HonoursPlanted(t, s.URL)
	names, _, err := conn.Children(queue)
	if storetest.Check(t, err); !regexp.MustCompile(`^dsync-[0-9a-f]+-[0-9a-f]+-1-1-lock-\d{10}$`).MatchString(strings.Join(names, " ")) {
		t.Errorf("the queue is %q", names)
	}

	storetest.Member(t, s.URL, "second")
	names, _, err = conn.Children("/dsync/group")
	if storetest.Check(t, err); !regexp.MustCompile(`^dsync-[0-9a-f]+-[0-9a-f]+-1-9223372036854775807-lock-\d{10}$`).MatchString(strings.Join(names, " ")) {
		t.Fatalf("the group is %q", names)
	}
	data, _, err := conn.Get("/dsync/group/" + names[0])
	if storetest.Check(t, err); !regexp.MustCompile(`^dsync1 1 9223372036854775807 \d{13} 2 mesecond$`).Match(data) {
		t.Errorf("the member is %q", data)
	}
}
