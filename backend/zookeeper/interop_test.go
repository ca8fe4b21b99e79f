package zookeeper_test

import (
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestSharesALockWithZKLock(t *testing.T) {
	t.Parallel()
	server := testserver.ZooKeeper(t)
	raw := nativeClient(t, server)
	storetest.Interoperates(t, server.URL, "/", func(t *testing.T, path string) (<-chan struct{}, func()) {
		l := zk.NewLock(raw, path, zk.WorldACL(zk.PermAll))
		return storetest.Blocking(t, l.Lock, l.Unlock)
	})
}

func TestSharesALockWithCurator(t *testing.T) {
	t.Parallel()
	server := testserver.ZooKeeper(t)
	curator := compile(t, testserver.CuratorLibrary, "CuratorLock")
	storetest.Interoperates(t, server.URL, "/", func(t *testing.T, path string) (<-chan struct{}, func()) {
		return storetest.Process(t, curator(server.Addr, path))
	})
}

func TestPinnedPathMayEndInASlash(t *testing.T) {
	t.Parallel()
	url := testserver.ZooKeeper(t).URL + "?path.k=/legacy"
	l := storetest.Lock(t, storetest.Open(t, url), "k")
	storetest.PassDown(t, l, storetest.Line(t, "k", storetest.Open(t, url+"/"))...)
}
