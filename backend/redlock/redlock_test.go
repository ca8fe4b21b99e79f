package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	_ "github.com/dsync-go/dsync/backend/redlock"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type trio []*testserver.Server

func start(t *testing.T) trio {
	return trio{testserver.Redis(t), testserver.Redis(t), testserver.Redis(t)}
}

// url leaves out the restart delay, for servers that have only just started.
func (s trio) url() string { return s.guarded() + "?restart_delay=0s" }

func (s trio) guarded() string { return "redlock://" + s[0].Addr + "," + s[1].Addr + "," + s[2].Addr }

func TestConformance(t *testing.T) {
	servers := start(t)
	backendtest.Run(t, backendtest.Store{
		Connect: func(t *testing.T, n backendtest.Network) backend.Backend {
			url := servers.url()
			for _, s := range servers {
				url = strings.Replace(url, s.Addr, n.Route(s.Addr), 1)
			}
			b, err := backend.Lookup("redlock")(t.Context(), url)
			storetest.Check(t, err)
			return b
		},
		Unordered: true,
		Uncounted: true,
		Residue: func(_ *testing.T, namespace string) (n int) {
			for _, s := range servers {
				n += len(s.Command("KEYS", namespace+":*"))
			}
			return n
		},
	})
}

func TestWorksWithAnyMinorityOut(t *testing.T) {
	const ttl = 2 * time.Second
	for name, fault := range map[string][2]func(*testserver.Server){
		"down":    {(*testserver.Server).Kill, (*testserver.Server).Start},
		"hanging": {(*testserver.Server).Pause, (*testserver.Server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t)
			fault[0](servers[0])
			a, b := storetest.Open(t, servers.url(), dsync.WithTTL(ttl)), storetest.Open(t, servers.url(), dsync.WithTTL(ttl))
			l := storetest.Lock(t, a, "k")
			fault[1](servers[0])
			storetest.Eventually(t, "the vote to spread", func() bool { return len(servers[0].Command("HKEYS", "dsync:r:{k}")) >= 2 })
			fault[0](servers[1])
			w := storetest.Wait(t, b, "k")
			storetest.Keeps(t, l, ttl)
			storetest.PassDown(t, l, w)

			fault[0](servers[2])
			if _, err := dsync.NewMutex(a, "k").TryAcquire(t.Context()); !errors.Is(err, dsync.ErrUnavailable) {
				t.Errorf("with a majority out: %v", err)
			}
		})
	}
}

func TestTokensRiseAcrossMajorities(t *testing.T) {
	t.Parallel()
	servers := start(t)
	c := storetest.Open(t, servers.url())
	// It is as if this server's clock were an hour fast.
	servers[0].Command("HSET", "dsync:r:{k}", "h", fmt.Sprint("1 ", time.Now().Add(time.Hour).UnixMicro()))
	servers[2].Kill()
	first := storetest.Lock(t, c, "k")
	storetest.Check(t, first.Release())
	servers[0].Kill()
	servers[2].Start()
	if second := storetest.Lock(t, c, "k"); second.Token() <= first.Token() {
		t.Errorf("token %d came after %d", second.Token(), first.Token())
	}
}

func TestRestartedServerDoesNotCountForATTL(t *testing.T) {
	t.Parallel()
	servers := start(t)
	a, b := storetest.Open(t, servers.guarded(), dsync.WithTTL(2*time.Second)), storetest.Open(t, servers.guarded(), dsync.WithTTL(2*time.Second))
	servers[2].Kill()
	l := storetest.Lock(t, a, "k")
	servers[1].Kill()
	servers[1].Start()
	servers[2].Start()
	restarted := time.Now()
	storetest.Lock(t, b, "k")
	if l.Err() == nil || time.Since(restarted) < 1900*time.Millisecond {
		t.Errorf("two empty servers granted the key after %v, when the holder's lease said %v", time.Since(restarted), l.Err())
	}
}

func TestSplitVotesEndWithOneWinner(t *testing.T) {
	servers := start(t)
	clients := make([]*dsync.Client, 6)
	for i := range clients {
		clients[i] = storetest.Open(t, servers.url())
	}
	for round := range 30 {
		won := make(chan struct{}, len(clients))
		var running sync.WaitGroup
		for _, c := range clients {
			running.Go(func() {
				if _, err := dsync.NewMutex(c, fmt.Sprint(round)).TryAcquire(context.Background()); err == nil {
					won <- struct{}{}
				}
			})
		}
		if running.Wait(); len(won) != 1 {
			t.Fatalf("%d clients won", len(won))
		}
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	servers := start(t)
	storetest.Refused(t, "redlock://"+servers[0].Addr, "three")
	storetest.Refused(t, servers.guarded()+","+servers[0].Addr, "different")
	storetest.Refused(t, servers.guarded()+"?restart_delay=soon", "duration")
	storetest.Refused(t, strings.Replace(servers.url(), "//", "//app:"+storetest.Secret+"@", 1), "password")
	storetest.Open(t, strings.Replace(servers.guarded(), "redlock", "RedLock", 1)+"/\n")
}
