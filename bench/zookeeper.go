package main

import (
	"context"
	"io"
	"log"

	"github.com/go-zookeeper/zk"

	_ "github.com/dsync-go/dsync/backend/zookeeper"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

func startZooKeeper(h *host) deployment {
	s := testzookeeper.StartForLoad(h)
	return deployment{addr: s.Addr, at: func(addr string) *server { return zooKeeperAt(s, addr) }}
}

func zooKeeperAt(s *testserver.Server, addr string) *server {
	requests := func() int { return s.Metric("zk_packets_received") }
	return &server{open: opener(urlAt(s, addr)), requests: requests, maxClients: 1000, maxLeases: 16_000, peers: []contender{
		{name: "zk.Lock", role: peer, requests: requests, connect: func(workload) client {
			c, _, err := zk.Connect([]string{addr}, ttl, zk.WithLogger(log.New(io.Discard, "", 0)))
			must(err)
			return client{close: c.Close, lock: func(key string) lock {
				l := zk.NewLock(c, "/native/"+key, zk.WorldACL(zk.PermAll))
				unlock := l.Unlock
				return func(context.Context) (func() error, error) { return unlock, l.Lock() } // it takes no context
			}}
		}},
	}}
}
