package main

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
	_ "github.com/dsync-go/dsync/backend/etcd"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

func startEtcd(h *host) deployment {
	s := testetcd.Start(h, "--heartbeat-interval", "100", "--election-timeout", "1000", "--auto-compaction-retention", "10s")
	return deployment{addr: s.Addr, at: func(addr string) *server { return etcdAt(s, addr) }}
}

func etcdAt(s *testserver.Server, addr string) *server {
	requests := func() int { return s.Metric("grpc_server_msg_received_total") }
	dial := func() (backend.Backend, func()) {
		b, err := backend.Lookup("etcd")(background, urlAt(s, addr))
		must(err)
		return b, func() { b.Close() }
	}
	return &server{open: opener(urlAt(s, addr)), dial: dial, requests: requests, maxClients: 1000, peers: []contender{
		{name: "concurrency.Mutex", role: peer, requests: requests, connect: func(w workload) client {
			c, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
			must(err)
			var session *concurrency.Session
			return client{close: func() { c.Close() }, lock: func(key string) lock {
				if session == nil || !w.ownKeys { // two on one session would both hold a key
					session, err = concurrency.NewSession(c, concurrency.WithTTL(int(ttl.Seconds())))
					must(err)
				}
				m := concurrency.NewMutex(session, "/"+key)
				unlock := func() error { return m.Unlock(background) }
				return func(ctx context.Context) (func() error, error) { return unlock, m.Lock(ctx) }
			}}
		}},
	}}
}
