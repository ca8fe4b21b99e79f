package main

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/testserver"
)

// ttl is dsync's default, and is given to every peer that has one.
const ttl = 15 * time.Second

var background = context.Background()

// A lock waits until it holds its key. Each goroutine has its own. The context is not
// passed on to unlock, which must work after the caller has been cancelled.
type lock func(context.Context) (unlock func() error, err error)

// A client stands for a process.
type client struct {
	lock  func(key string) lock
	close func()
}

type role int

const (
	subject role = iota // dsync with its defaults
	variant             // shown on loopback, but not compared
	peer
)

// A contender is a way to lock. As part of a limiter, it has no connect.
type contender struct {
	name     string
	role     role
	only     []string // the workloads that it takes part in; nil for all
	connect  func(w workload) client
	requests func() int // made of the server so far
}

// A server is a running store, as its clients see it.
type server struct {
	open       func(...dsync.ClientOption) opened
	dial       func() (_ backend.Backend, hangUp func()) // set where shards are measured
	requests   func() int                                // of dsync's
	peers      []contender
	ratePeers  []limiter // rates are measured only where there are some
	maxClients int
	maxLeases  int // of one client; 0 for no limit
}

// A deployment is a server's process, which clients reach directly or through a relay.
type deployment struct {
	addr   string
	at     func(addr string) *server // returns the server as seen by clients that dial addr
	growth []growthTest              // those that only this store has
}

func (d deployment) direct() *server { return d.at(d.addr) }

type store struct {
	name   string
	start  func(*host) deployment
	rivals map[string]string // by workload, the peer to compare with if it is not the fastest
}

var stores = []store{
	{name: "Redis", start: startRedis},
	{name: "etcd", start: startEtcd},
	{name: "ZooKeeper", start: startZooKeeper},
	{"PostgreSQL", startPostgres, map[string]string{"single": rowLock, "parallel": rowLock, "contended": advisory, "hot": advisory}},
}

// urlAt returns the URL of s with addr in place of its own address.
func urlAt(s *testserver.Server, addr string) string { return strings.Replace(s.URL, s.Addr, addr, 1) }

func opener(url string) func(...dsync.ClientOption) opened {
	return func(opts ...dsync.ClientOption) opened {
		c, err := dsync.Open(background, url, opts...)
		must(err)
		return opened{c, func() {}}
	}
}

// through returns the open of a server that has dial.
func through(dial func() (backend.Backend, func())) func(...dsync.ClientOption) opened {
	return func(opts ...dsync.ClientOption) opened {
		b, hangUp := dial()
		return openOn(b, hangUp, opts)
	}
}

// An opened is a client whose Close also closes its connections.
type opened struct {
	*dsync.Client
	hangUp func()
}

func (o opened) Close() {
	o.Client.Close()
	o.hangUp()
}

func openOn(b backend.Backend, hangUp func(), opts []dsync.ClientOption) opened {
	c, err := dsync.NewClient(b, opts...)
	must(err)
	must(c.Ping(background))
	return opened{c, hangUp}
}

// A countedConn shows each write to count.
type countedConn struct {
	*net.TCPConn
	count func([]byte)
}

func (c countedConn) Write(p []byte) (int, error) {
	c.count(p)
	return c.TCPConn.Write(p)
}

func countingDialer(count func([]byte)) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return countedConn{conn.(*net.TCPConn), count}, nil
	}
}

func (s *server) contenders() []contender {
	return append([]contender{
		{"dsync", subject, nil, dsyncLocks(s.open), s.requests},
		{"dsync, no hand-off", variant, []string{"hot"}, dsyncLocks(s.open, dsync.WithHandoff(0)), s.requests},
	}, s.peers...)
}

// dsyncLocks returns the connect of a contender that locks with dsync.
func dsyncLocks(open func(...dsync.ClientOption) opened, opts ...dsync.ClientOption) func(workload) client {
	return func(w workload) client {
		c := open(opts...)
		return client{close: c.Close, lock: func(key string) lock {
			acquire := dsync.NewMutex(c.Client, key).Acquire
			if w.permits > 0 {
				s := dsync.NewSemaphore(c.Client, key, int64(w.permits))
				acquire = func(ctx context.Context) (*dsync.Lease, error) { return s.Acquire(ctx, 1) }
			}
			var held *dsync.Lease
			unlock := func() error { return held.Release() }
			return func(ctx context.Context) (_ func() error, err error) {
				held, err = acquire(ctx)
				return unlock, err
			}
		}}
	}
}
