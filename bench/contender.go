package main

import (
	"context"
	"net"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

// ttl is dsync's default, and is given to every peer that has one.
const ttl = 15 * time.Second

var background = context.Background()

// A lock waits until it holds its key. Each goroutine has its own.
type lock func() (unlock func() error, err error)

// A client stands for a process.
type client struct {
	lock  func(key string) lock
	close func()
}

type role int

const (
	subject role = iota // dsync with its defaults
	variant             // shown, but not compared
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

// A server is a running store.
type server struct {
	open       func(...dsync.ClientOption) opened
	dial       func() (_ backend.Backend, hangUp func()) // set where shards are measured
	requests   func() int                                // of dsync's
	peers      []contender
	ratePeers  []limiter // rates are measured only where there are some
	maxClients int
}

type store struct {
	name  string
	start func(*host) *server
	goals map[string]goal // by workload
}

// A goal is a ratio of throughput, to the best peer unless one is named.
type goal struct {
	ratio float64
	peer  string
}

var stores = []store{
	{"Redis", startRedis, map[string]goal{
		"single": {0.9, ""}, "parallel": {1.3, ""}, "contended": {1, ""}, "hot": {3, ""},
		"rate-one": {1, ""}, "rate-keys": {1.3, ""}, "rate-admitted": {3, ""}, "rate-refused": {10, ""},
	}},
	{"etcd", startEtcd, map[string]goal{"single": {1, ""}, "parallel": {2, ""}, "contended": {4, ""}, "hot": {10, ""}}},
	{"ZooKeeper", startZooKeeper, map[string]goal{"single": {1, ""}, "parallel": {1.5, ""}, "contended": {1, ""}, "hot": {10, ""}}},
	{"PostgreSQL", startPostgres, map[string]goal{"single": {0.7, rowLock}, "parallel": {1, rowLock}, "contended": {0.4, advisory}, "hot": {2, advisory}}},
}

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
	own := func(name string, r role, only []string, cancellable bool, opts ...dsync.ClientOption) contender {
		return contender{name, r, only, mutexes(s.open, cancellable, opts...), s.requests}
	}
	return append([]contender{
		own("dsync", subject, nil, false),
		own("dsync, cancellable context", variant, []string{"single", "parallel"}, true),
		own("dsync, no hand-off", variant, []string{"hot"}, false, dsync.WithHandoff(0)),
	}, s.peers...)
}

// mutexes returns the connect of a contender that locks with dsync.
func mutexes(open func(...dsync.ClientOption) opened, cancellable bool, opts ...dsync.ClientOption) func(workload) client {
	return func(workload) client {
		c := open(opts...)
		ctx, cancel := context.WithCancel(background)
		if !cancellable {
			ctx = background
		}
		return client{close: func() { cancel(); c.Close() }, lock: func(key string) lock {
			m := dsync.NewMutex(c.Client, key)
			var held *dsync.Lease
			unlock := func() error { return held.Release() }
			return func() (_ func() error, err error) {
				held, err = m.Acquire(ctx)
				return unlock, err
			}
		}}
	}
}
