// This program is a worker of the torture test. It is compiled against the release,
// whose internal packages it imports.
package main

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"strings"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/redisconn"
	"github.com/dsync-go/dsync/internal/storeurl"
	"github.com/dsync-go/dsync/torture/worker"
)

func main() {
	o, ok := worker.ReadOrders()
	if !ok {
		log.Fatalf("%s has no orders", worker.Env)
	}
	if err := worker.Work(o, connect); err != nil {
		log.Fatal(err)
	}
}

func connect(o worker.Orders, link *faultproxy.Link) (backend.Backend, error) {
	if !strings.HasPrefix(o.URL, "redis:") {
		return worker.Open(o, link)
	}
	u, err := storeurl.Parse(o.URL, "6379")
	if err != nil {
		return nil, err
	}
	opt, err := redisconn.Options(u, u.Host, "addr", "master_set")
	if err != nil {
		return nil, err
	}
	opt.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
		return link.Dial(ctx, "tcp", addr)
	}
	client, err := rueidis.NewClient(opt)
	if err != nil {
		return nil, err
	}
	return redis.New(client), nil
}
