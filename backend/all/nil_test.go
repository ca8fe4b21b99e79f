package all_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/etcd"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/backend/mysql"
	"github.com/dsync-go/dsync/backend/postgres"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/backend/redlock"
	"github.com/dsync-go/dsync/backend/sqlite"
	"github.com/dsync-go/dsync/backend/zookeeper"
)

// A wrappedClient stands for a program's own implementation of rueidis.Client.
type wrappedClient struct{ rueidis.Client }

func TestOpenOnANilClientSaysWhatToPass(t *testing.T) {
	for name, c := range map[string]struct {
		backend backend.Backend
		hint    string
	}{
		"redis":                  {redis.New(nil), "rueidis.NewClient"},
		"redis, typed nil":       {redis.New((*wrappedClient)(nil)), "rueidis.NewClient"},
		"redis, nil option":      {redis.New(nil, nil), "rueidis.NewClient"},
		"etcd":                   {etcd.New(nil), "clientv3.New"},
		"etcd, nil option":       {etcd.New(nil, nil), "clientv3.New"},
		"kubernetes":             {kubernetes.New(nil, "shop"), "rest.InClusterConfig"},
		"kubernetes, nil option": {kubernetes.New(nil, "shop", nil), "rest.InClusterConfig"},
		"postgres":               {postgres.New(nil), "sql.Open"},
		"postgres, pgxpool":      {postgres.NewFromPool(nil), "pgxpool.New"},
		"mysql":                  {mysql.New(nil), "sql.Open"},
		"sqlite":                 {sqlite.New(nil), "sql.Open"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.backend.Open(t.Context(), backend.Config{Namespace: "dsync", TTL: time.Second, Log: func(string) {}})
			if !backend.IsPermanent(err) || !strings.Contains(err.Error(), "nil") || !strings.Contains(err.Error(), c.hint) {
				t.Errorf("got %v, want a permanent error that mentions nil and %s", err, c.hint)
			}
			if err := c.backend.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
		})
	}
}

func TestNewWithNothingToConnectToSaysWhatToPass(t *testing.T) {
	var typedNil *wrappedClient
	_, noClients := redlock.New(nil)
	_, nilClients := redlock.New(make([]rueidis.Client, 3))
	_, typedNilClients := redlock.New([]rueidis.Client{typedNil, typedNil, typedNil})
	_, noServers := zookeeper.New(zookeeper.Config{})
	for hint, err := range map[string]error{
		"at least three": noClients, "client 0 is nil": nilClients, "rueidis.NewClient": typedNilClients, "address of each server": noServers,
	} {
		if err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("got %v, want an error that mentions %q", err, hint)
		}
	}
}
