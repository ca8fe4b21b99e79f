package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncpool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/rueidisconn"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func startRedis(h *host) deployment {
	s := testredis.Start(h)
	return deployment{addr: s.Addr, at: redisAt, growth: []growthTest{{"renewal", renewalRequests}}}
}

func redisAt(addr string) *server {
	// The server's own counts include what scripts call, so requests are counted as
	// they are written: each is an array that begins with a command's name.
	var sent atomic.Int64
	requests := func() int { return int(sent.Load()) }
	dial := countingDialer(func(p []byte) { sent.Add(int64(bytes.Count(p, []byte("\r\n*")) + bytes.Count(p[:1], []byte("*")))) })
	pool := func() *redis.Client { return redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64, Dialer: dial}) }
	option := rueidis.ClientOption{InitAddress: []string{addr}, PipelineMultiplex: -1}
	option.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
		return dial(ctx, "tcp", addr)
	}
	dialStore := func() (backend.Backend, func()) {
		u, err := backendkit.ParseURL("redis://"+addr, "")
		must(err)
		own, err := rueidisconn.Options(u, u.Host) // as a URL would make it, but counted
		must(err)
		own.DialCtxFn = option.DialCtxFn
		conn, err := rueidis.NewClient(own)
		must(err)
		link := rueidisconn.New(conn)
		link.OneConnection = true
		store := redisstore.NewStore(redisstore.New(link))
		return sessions{&store}, conn.Close
	}
	openOnGoRedis := func(opts ...dsync.ClientOption) opened {
		c := pool()
		return openOn(goredis.New(c), func() { c.Close() }, opts)
	}

	return &server{open: through(dialStore), dial: dialStore, requests: requests, maxClients: 1000, ratePeers: redisRatePeers(pool, option, requests), peers: []contender{
		{name: "dsync on go-redis", role: variant, requests: requests, connect: dsyncLocks(openOnGoRedis)},
		{name: "redsync", role: peer, requests: requests, connect: func(workload) client {
			c := pool()
			locks := redsync.New(redsyncpool.NewPool(c))
			return client{close: func() { c.Close() }, lock: func(key string) lock {
				m := locks.NewMutex(key, redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt))
				unlock := func() error { _, err := m.Unlock(); return err }
				return func(ctx context.Context) (func() error, error) { return unlock, m.LockContext(ctx) }
			}}
		}},
		{name: "redislock", role: peer, requests: requests, connect: func(w workload) client {
			c := pool()
			locks, retry := redislock.New(c), &redislock.Options{RetryStrategy: w}
			return client{close: func() { c.Close() }, lock: func(key string) lock {
				return func(ctx context.Context) (func() error, error) {
					l, err := locks.Obtain(ctx, key, ttl, retry)
					return func() error { return l.Release(background) }, err
				}
			}}
		}},
		{name: "rueidislock", role: peer, requests: requests, connect: func(w workload) client {
			// NoLoopTracking is faster, but can leave the waiters for a key asleep for good.
			// TryNextAfter is a timeout for moving on to the next key, and here there is only one.
			locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
				ClientOption: option, KeyMajority: 1, KeyValidity: ttl, TryNextAfter: ttl / 2, NoLoopTracking: w.ownKeys,
			})
			must(err)
			return client{close: locks.Close, lock: func(key string) lock {
				var release context.CancelFunc
				unlock := func() error { release(); return nil } //nolint:unparam // a lock's signature
				return func(ctx context.Context) (_ func() error, err error) {
					if !w.ownKeys {
						release, err = untilWoken(ctx, locks, key)
						return unlock, err
					}
					for { // WithContext costs the same, but can hang even on a key of its own
						if _, release, err = locks.TryWithContext(ctx, key); !errors.Is(err, rueidislock.ErrNotLocked) {
							return unlock, err
						}
					}
				}
			}}
		}},
		{name: "SET NX PX + DEL (the floor)", role: variant, only: []string{"single", "parallel"}, requests: requests, connect: func(workload) client {
			c, err := rueidis.NewClient(option)
			must(err)
			return client{close: c.Close, lock: func(key string) lock {
				unlock := func() error { return c.Do(background, c.B().Del().Key(key).Build()).Error() }
				return func(ctx context.Context) (func() error, error) {
					return unlock, c.Do(ctx, c.B().Set().Key(key).Value("x").Nx().Px(ttl).Build()).Error()
				}
			}}
		}},
	}}
}

// sessions makes a store into a backend whose connections the benchmark closes.
type sessions struct{ *redisstore.Store }

func (sessions) Close() error { return nil }

// untilWoken asks again every two seconds, in case a wake-up was missed.
func untilWoken(ctx context.Context, locks rueidislock.Locker, key string) (release func(), _ error) {
	for {
		ctx, cancel := context.WithCancel(ctx)
		asleep := time.AfterFunc(2*time.Second, cancel)
		_, release, err := locks.WithContext(ctx, key)
		if asleep.Stop() {
			return func() { release(); cancel() }, err
		}
		if err == nil {
			release()
		}
	}
}
