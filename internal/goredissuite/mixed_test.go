package goredissuite_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/goredis"
	_ "github.com/dsync-go/dsync/backend/redis"
	_ "github.com/dsync-go/dsync/backend/redlock"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestSharesLocksAndRatesWithRueidis(t *testing.T) {
	t.Parallel()
	server, cluster := testredis.Start(t), testredis.StartCluster(t)
	for url, addrs := range map[string][]string{server.URL: {server.Addr}, cluster.URL: cluster.Addrs()} {
		clients := []*dsync.Client{open(t, at(addrs...)), storetest.Open(t, url), open(t, at(addrs...)), storetest.Open(t, url)}
		storetest.PassDown(t, storetest.Lock(t, clients[0], "k"), storetest.Line(t, "k", clients[1:]...)...)
		excludeEachOther(t, clients)

		rate := dsync.Rate{N: 1, Per: time.Hour, Burst: len(clients)}
		for i, c := range append(clients, clients[0], clients[1]) {
			_, err := dsync.NewLimiter(c, "api", rate).TryWaitN(t.Context(), 1)
			if _, refused := errors.AsType[*dsync.RateError](err); refused != (i >= rate.Burst) || err != nil && !refused {
				t.Errorf("call %d on a burst of %d: %v", i+1, rate.Burst, err)
			}
		}
	}
}

func TestRedlockSharesLocksWithRueidis(t *testing.T) {
	t.Parallel()
	servers := []*testredis.Server{testredis.Start(t), testredis.Start(t), testredis.Start(t)}
	addrs := []string{servers[0].Addr, servers[1].Addr, servers[2].Addr}
	b, err := goredis.NewRedlock(voters(t, addrs...), goredis.WithRestartDelay(0))
	storetest.Check(t, err)
	url := "redlock://" + strings.Join(addrs, ",") + "?restart_delay=0s"
	excludeEachOther(t, []*dsync.Client{storetest.On(t, b), storetest.Open(t, url)})
	servers[0].Kill()
	excludeEachOther(t, []*dsync.Client{storetest.On(t, b), storetest.Open(t, url)})
}

// excludeEachOther has the clients contend for one key.
func excludeEachOther(t *testing.T, clients []*dsync.Client) {
	var inside, last atomic.Int64
	var running sync.WaitGroup
	for _, c := range clients {
		running.Go(func() {
			for range 25 {
				err := dsync.NewMutex(c, "k").Do(t.Context(), func(ctx context.Context, l *dsync.Lease) error {
					defer inside.Add(-1)
					if holders, before := inside.Add(1), last.Swap(int64(l.Token())); holders != 1 || before >= int64(l.Token()) {
						t.Errorf("%d holders, and token %d after %d", holders, l.Token(), before)
					}
					return c.Ping(ctx) // gives the others time to get in
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
}
