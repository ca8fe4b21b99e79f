package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	_ "github.com/dsync-go/dsync/backend/redlock"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type trio []*testredis.Server

func start(t *testing.T) trio {
	return trio{testredis.Start(t), testredis.Start(t), testredis.Start(t)}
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
		Unordered:     true,
		Uncounted:     true,
		ShowsExpiry:   true,
		WatchesGroups: true,
		Residue: func(_ *testing.T, namespace string) (n int) {
			for _, s := range servers {
				n += len(s.Command("KEYS", namespace+":*"))
			}
			return n
		},
	})
}

func TestWorksWithAnyMinorityOut(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	for name, fault := range map[string][2]func(*testredis.Server){
		"down":    {(*testredis.Server).Kill, (*testredis.Server).Start},
		"hanging": {(*testredis.Server).Pause, (*testredis.Server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t)
			fault[0](servers[0])
			hurried, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
			defer cancel()
			c, err := dsync.Open(hurried, servers.url())
			storetest.Check(t, err)
			c.Close()
			a, b := storetest.Open(t, servers.url(), dsync.WithTTL(ttl)), storetest.Open(t, servers.url(), dsync.WithTTL(ttl))
			l := storetest.Lock(t, a, "k")
			fault[1](servers[0])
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

func TestLeaseRestsOnADistantServer(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	servers, far := start(t), faultproxy.New()
	t.Cleanup(far.Close)
	far.Delay(20 * time.Millisecond)
	l := storetest.Lock(t, storetest.Open(t, strings.Replace(servers.url(), servers[2].Addr, far.Route(servers[2].Addr), 1), dsync.WithTTL(ttl)), "k")
	servers[1].Command("HSET", "dsync:r:{k}", "c:rival.1", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli(), " 1 1 x 0 "))
	servers[1].Command(append([]string{"HDEL", "dsync:r:{k}"}, slices.DeleteFunc(servers[1].Command("HKEYS", "dsync:r:{k}"), func(f string) bool { return f == "c:rival.1" })...)...)
	storetest.Keeps(t, l, ttl)
}

// narrowWin takes the lock on k with the votes of the first two servers alone. The
// third has given its own to an attempt that will fail.
func narrowWin(t *testing.T, servers trio, c *dsync.Client) *dsync.Lease {
	servers[2].Command("HSET", "dsync:r:{k}", "c:rival.1", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli(), " 1 0 x 0 "))
	l := storetest.Lock(t, c, "k")
	storetest.Eventually(t, "the third to refuse", func() bool { return slices.Contains(servers[2].Command("HKEYS", "dsync:r:{k}"), "w") })
	return l
}

func TestWaitersDoNotKeepAHolderFromTheVoteItNeeds(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	servers := start(t)
	l := narrowWin(t, servers, storetest.Open(t, servers.url(), dsync.WithTTL(ttl)))
	servers[1].Pause()
	storetest.Keeps(t, l, ttl)
}

// allVote reports whether every server's restart delay is over.
func allVote(t *testing.T, servers trio, c *dsync.Client) bool {
	defer storetest.Lock(t, c, "warm").Release() //nolint:errcheck // only a probe
	return !slices.ContainsFunc(servers, func(s *testredis.Server) bool { return len(s.Command("HKEYS", "dsync:r:{warm}")) < 2 })
}

func TestQuickRestartOfOneServerLosesNoLease(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	for name, work := range map[string]time.Duration{"renewed": ttl, "released": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t)
			c := storetest.Open(t, servers.guarded(), dsync.WithTTL(ttl))
			storetest.Eventually(t, "all three to vote", func() bool { return allVote(t, servers, c) })
			l := narrowWin(t, servers, c)
			servers[1].Kill()
			servers[1].Start()
			if claims, err := c.Inspect(t.Context(), "k"); err != nil || len(claims) != 1 {
				t.Errorf("the claims are %v, %v", claims, err)
			}
			listed := false
			for key, err := range c.Keys(t.Context(), "k") {
				if storetest.Check(t, err); key == "k" {
					listed = true
				}
			}
			if !listed {
				t.Error("the key is not listed")
			}
			storetest.Keeps(t, l, work)
			storetest.Check(t, l.Release())
		})
	}
}

func TestEvictionThatMissesAServerIsNotUndone(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	servers, link := start(t), faultproxy.New()
	t.Cleanup(link.Close)
	evictor := storetest.Open(t, strings.Replace(servers.url(), servers[0].Addr, link.Route(servers[0].Addr), 1))
	link.Cut()
	l := narrowWin(t, servers, storetest.Open(t, servers.url(), dsync.WithTTL(ttl)))
	servers[2].Command("DEL", "dsync:r:{k}")
	storetest.Check(t, evictor.Evict(t.Context(), "k", l.Token()))
	servers[1].Kill()
	storetest.Receive(t, "the holder to be told", l.Context().Done())
}

func TestMissedWithdrawalIsMadeUpFor(t *testing.T) {
	t.Parallel()
	servers, link := start(t), faultproxy.New()
	t.Cleanup(link.Close)
	const ttl = 8 * time.Second
	l := storetest.Lock(t, storetest.Open(t, strings.Replace(servers.url(), servers[2].Addr, link.Route(servers[2].Addr), 1), dsync.WithTTL(ttl)), "k")
	voted := func() bool { return len(servers[2].Command("HKEYS", "dsync:r:{k}")) > 1 }
	storetest.Eventually(t, "the third vote", voted)
	link.Cut()
	storetest.Check(t, l.Release())
	released := time.Now()
	time.AfterFunc(ttl/20, link.Heal)
	if storetest.Eventually(t, "the vote to go", func() bool { return !voted() }); time.Since(released) > ttl*6/10 {
		t.Errorf("the vote went after %v, and so by expiry", time.Since(released))
	}
}

func TestEvictionIsNotUndoneWhileAServerIsDown(t *testing.T) {
	t.Parallel()
	servers := start(t)
	servers[2].Kill()
	c := storetest.Open(t, servers.url(), dsync.WithTTL(2*time.Second))
	l := storetest.Lock(t, c, "k")
	storetest.Check(t, c.Evict(t.Context(), "k", l.Token()))
	servers[0].Kill()
	servers[2].Start()
	storetest.Receive(t, "the holder to be told", l.Context().Done())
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

func TestReleasesAreNotRepeatedToAServerThatAbstains(t *testing.T) {
	t.Parallel()
	const ttl, releases = 4 * time.Second, 50
	servers := start(t)
	c := storetest.Open(t, servers.guarded(), dsync.WithTTL(ttl))
	storetest.Eventually(t, "all three to vote", func() bool { return allVote(t, servers, c) })
	servers[0].Kill()
	servers[0].Start()
	for range releases {
		storetest.Check(t, storetest.Lock(t, c, "k").Release())
	}
	l := storetest.Lock(t, c, "k")
	servers[0].Command("CONFIG", "RESETSTAT")
	storetest.Keeps(t, l, ttl/2)
	// Each abstention runs INFO.
	_, stats, _ := strings.Cut(strings.Join(servers[0].Command("INFO", "commandstats"), " "), "cmdstat_info:calls=")
	var abstentions int
	if _, err := fmt.Sscanf(stats, "%d", &abstentions); err != nil || abstentions >= releases {
		t.Errorf("the server abstained %d times in two renewals (%v)", abstentions, err)
	}
}

// rueidis does not heed cancellation in a call that has a connection to itself.
func TestCloseDoesNotWaitForStragglers(t *testing.T) {
	t.Parallel()
	servers, link := start(t), faultproxy.New()
	t.Cleanup(link.Close)
	url := strings.Replace(servers.url(), servers[0].Addr, link.Route(servers[0].Addr), 1)
	for range 5 { // whether the call is of that kind depends on timing
		link.Heal()
		c := storetest.Open(t, url)
		storetest.Eventually(t, "all three to vote", func() bool { return allVote(t, servers, c) })
		l := storetest.Lock(t, c, "k")
		link.Drop()
		storetest.Check(t, l.Release())
		began := time.Now()
		storetest.Check(t, c.Close())
		if took := time.Since(began); took > 1500*time.Millisecond {
			t.Fatalf("Close took %v", took)
		}
	}
}

func TestHeavySplitVotesEndWithOneWinner(t *testing.T) {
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

func TestNewServersSayHowLongRemains(t *testing.T) {
	t.Parallel()
	began := time.Now()
	c := storetest.Open(t, start(t).guarded()+"?restart_delay=50s")
	_, err := dsync.NewMutex(c, "k").TryAcquire(t.Context())
	_, rest, _ := strings.Cut(fmt.Sprint(err), "for up to ")
	text, _, _ := strings.Cut(rest, " ")
	left, _ := time.ParseDuration(text)
	if !errors.Is(err, dsync.ErrUnavailable) || strings.Contains(err.Error(), "script") || left > 51*time.Second || left < 50*time.Second-time.Since(began) {
		t.Errorf("got %v", err)
	}
}
