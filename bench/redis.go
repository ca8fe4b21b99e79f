package main

import (
	"context"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	_ "github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/testserver"
)

func startRedis(h *host) *server {
	s := testserver.Redis(h)
	// The server also counts what scripts call, so each contender names what it sends.
	calls := func(commands string) func() int {
		return func() (n int) {
			for _, m := range regexp.MustCompile(`cmdstat_(?:`+commands+`):calls=(\d+)`).FindAllStringSubmatch(s.Command("INFO", "commandstats")[0], -1) {
				count, _ := strconv.Atoi(m[1])
				n += count
			}
			return n
		}
	}
	pool := func() *redis.Client { return redis.NewClient(&redis.Options{Addr: s.Addr, PoolSize: 64}) }
	option := rueidis.ClientOption{InitAddress: []string{s.Addr}, PipelineMultiplex: -1}

	return &server{open: opener(s.URL), requests: calls("evalsha|eval"), maxClients: 1000, peers: []contender{
		{name: "redsync", role: peer, requests: calls("evalsha|eval|set|setnx"), connect: func(workload) client {
			c := pool()
			locks := redsync.New(goredis.NewPool(c))
			return client{close: func() { c.Close() }, lock: func(key string) lock {
				m := locks.NewMutex(key, redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt))
				unlock := func() error { _, err := m.Unlock(); return err }
				return func() (func() error, error) { return unlock, m.Lock() }
			}}
		}},
		{name: "redislock", role: peer, requests: calls("evalsha|eval"), connect: func(workload) client {
			c := pool()
			locks, retry := redislock.New(c), &redislock.Options{RetryStrategy: redislock.LinearBackoff(time.Millisecond)}
			return client{close: func() { c.Close() }, lock: func(key string) lock {
				return func() (func() error, error) {
					l, err := locks.Obtain(background, key, ttl, retry)
					return func() error { return l.Release(background) }, err
				}
			}}
		}},
		{name: "rueidislock", role: peer, requests: calls("evalsha|eval"), connect: func(workload) client {
			locks, err := rueidislock.NewLocker(rueidislock.LockerOption{ClientOption: option, KeyMajority: 1, KeyValidity: ttl, NoLoopTracking: true})
			must(err)
			return client{close: locks.Close, lock: func(key string) lock {
				var release context.CancelFunc
				unlock := func() error { release(); return nil }
				return func() (_ func() error, err error) {
					_, release, err = locks.WithContext(background, key)
					return unlock, err
				}
			}}
		}},
		{name: "SET NX PX + DEL (the floor)", role: variant, only: []string{"single", "parallel"}, requests: calls("set|del"), connect: func(workload) client {
			c, err := rueidis.NewClient(option)
			must(err)
			return client{close: c.Close, lock: func(key string) lock {
				unlock := func() error { return c.Do(background, c.B().Del().Key(key).Build()).Error() }
				return func() (func() error, error) {
					return unlock, c.Do(background, c.B().Set().Key(key).Value("x").Nx().Px(ttl).Build()).Error()
				}
			}}
		}},
	}}
}
