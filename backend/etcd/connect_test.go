package etcd_test

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestCredentials(t *testing.T) {
	t.Parallel()
	server := testserver.Etcd(t, "--bcrypt-cost", "4")
	raw, ctx := nativeClient(t, server), t.Context()
	must := func(_ any, err error) {
		t.Helper()
		storetest.Check(t, err)
	}
	for _, name := range []string{"root", "app"} {
		must(raw.UserAdd(ctx, name, storetest.Secret))
		must(raw.RoleAdd(ctx, name))
		must(raw.UserGrantRole(ctx, name, name))
	}
	must(raw.RoleGrantPermission(ctx, "app", "dsync/", clientv3.GetPrefixRangeEnd("dsync/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(raw.AuthEnable(ctx))

	url := "etcd://app:" + storetest.Secret + "@" + server.Addr
	storetest.Refused(t, "etcd://app:not-"+storetest.Secret+"@"+server.Addr, "password")
	storetest.Refused(t, "etcd://nobody:"+storetest.Secret+"@"+server.Addr, "password")
	storetest.Refused(t, server.URL, "password")
	storetest.Refused(t, url+"/elsewhere", "readwrite")

	// Rights on the namespace alone are enough to hold, renew and wait.
	l := storetest.Lock(t, storetest.Open(t, url, shortTTL), "k")
	waiters := storetest.Line(t, "k", storetest.Open(t, url))
	storetest.Keeps(t, l, ttl)
	storetest.PassDown(t, l, waiters...)
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	certs := testserver.NewCerts(t)
	storetest.MutualTLS(t, testserver.EtcdTLS(t, certs).URL, certs)
}

func TestUnreachableServer(t *testing.T) {
	t.Parallel()
	storetest.Unreachable(t, testserver.Etcd(t))
}
