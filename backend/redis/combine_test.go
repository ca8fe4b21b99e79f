package redis_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/rueidisconn"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// mutexClaims returns a claim on each of the keys k0, k1 and so on.
func mutexClaims(n int) []backend.Claim {
	claims := make([]backend.Claim, n)
	for i := range claims {
		claims[i] = backend.Claim{Ref: backend.Ref{Key: fmt.Sprint("k", i), ID: uint64(i + 1)}, Weight: 1, Limit: 1}
	}
	return claims
}

// atOnce makes n calls, and returns their errors. With one thread, which calls
// share a batch does not depend on how busy the machine is.
func atOnce(n int, call func(i int) error) []error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

// enqueueAll enqueues claims at once, and sets their sequence numbers.
func enqueueAll(t *testing.T, s backend.Session, claims []backend.Claim) []error {
	return atOnce(len(claims), func(i int) (err error) {
		claims[i].Seq, _, err = s.Enqueue(t.Context(), claims[i])
		return err
	})
}

func removeAll(t *testing.T, s backend.Session, claims []backend.Claim) []error {
	return atOnce(len(claims), func(i int) error { return s.Remove(t.Context(), claims[i].Ref) })
}

func renewAll(t *testing.T, s backend.Session, claims []backend.Claim) backend.Renewal {
	t.Helper()
	refs := make([]backend.Ref, len(claims))
	for i, c := range claims {
		refs[i] = c.Ref
	}
	renewal, err := s.Renew(t.Context(), refs)
	storetest.Check(t, err)
	return renewal
}

// probed returns s once it knows whether it may combine keys. A large renewal finds that out.
func probed(t *testing.T, s backend.Session) backend.Session {
	renewAll(t, s, mutexClaims(501))
	return s
}

func TestConcurrentCallsShareScripts(t *testing.T) {
	server := testredis.Start(t)
	s, a, claims := connect(t, server.URL), newAdmin(t, server.Addr), mutexClaims(200)
	storetest.Eventually(t, "a cycle of 200 claims to take under 100 scripts", func() bool {
		before := a.scripts()
		storetest.Check(t, errors.Join(enqueueAll(t, s, claims)...))
		storetest.Check(t, errors.Join(removeAll(t, s, claims)...))
		return a.scripts()-before < 100
	})
}

func TestOneScriptGrantsAKeyOnce(t *testing.T) {
	s := probed(t, connect(t, testredis.Start(t).URL))
	var grants [4]atomic.Int32
	storetest.Check(t, errors.Join(atOnce(100, func(i int) error {
		c := backend.Claim{Ref: backend.Ref{Key: strconv.Itoa(i % 4), ID: uint64(i + 1)}, Weight: 1, Limit: 1, Try: i%3 == 0}
		_, granted, err := s.Enqueue(t.Context(), c)
		if granted {
			grants[i%4].Add(1)
		}
		if c.Try && errors.Is(err, backend.ErrBusy) {
			return nil
		}
		return err
	})...))
	for key := range grants {
		if got := grants[key].Load(); got != 1 {
			t.Errorf("key %d was granted %d times", key, got)
		}
	}
}

func TestEachKeyOfAScriptKeepsItsOwnSequence(t *testing.T) {
	server := testredis.Start(t)
	s, claims := probed(t, connect(t, server.URL)), mutexClaims(30)
	ahead := time.Now().Add(time.Hour).UnixMicro() // as after the server's clock was set back
	for i := 0; i < len(claims); i += 3 {
		server.Command("HSET", "dsync:q:{"+claims[i].Key+"}", "h", fmt.Sprint("1 ", ahead))
	}
	storetest.Check(t, errors.Join(enqueueAll(t, s, claims)...))
	for i, c := range claims {
		queue, err := s.Queue(t.Context(), c.Key)
		storetest.Check(t, err)
		if len(queue) != 1 || queue[0].Seq != c.Seq || (c.Seq > ahead) != (i%3 == 0) {
			t.Errorf("%s was given %d, and its queue is %+v", c.Key, c.Seq, queue)
		}
	}
}

func TestRenewalSharesShortScripts(t *testing.T) {
	server := testredis.Start(t)
	s, a := probed(t, connect(t, server.URL)), newAdmin(t, server.Addr)
	mutexes, permits := mutexClaims(1000), mutexClaims(1000)
	for i := range permits {
		permits[i].Key, permits[i].Limit = "shared", 1000
	}
	for _, claims := range [][]backend.Claim{mutexes, permits} {
		storetest.Check(t, errors.Join(enqueueAll(t, s, claims[1:])...))
		before := a.scripts()
		renewal := renewAll(t, s, claims)
		if got := a.scripts() - before; got != 4 || len(renewal.Live) != 999 || len(renewal.Unsure) != 0 {
			t.Errorf("%d scripts left %d of 999 claims live, and %d unsure", got, len(renewal.Live), len(renewal.Unsure))
		}
		for _, ref := range renewal.Live {
			if want := claims[ref.ID-1].Ref; ref != want {
				t.Fatalf("got %+v, want %+v", ref, want)
			}
		}
	}
}

// A pipelineCounter counts the pipelines that its client sends.
type pipelineCounter struct {
	redisstore.Client
	sent *atomic.Int32
}

func (c pipelineCounter) DoAll(ctx context.Context, cmds []redisstore.Command) []redisstore.Result {
	c.sent.Add(1)
	return c.Client.DoAll(ctx, cmds)
}

// Two pipelines run at a time, so more would cost a distant client further round trips.
func TestRenewalOfMutexesAndManyPermitsTakesOneRoundTrip(t *testing.T) {
	client := pipelineCounter{rueidisconn.New(newAdmin(t, testredis.Start(t).Addr).client), new(atomic.Int32)}
	store := redisstore.NewStore(redisstore.New(client))
	s, err := store.Open(t.Context(), backend.Config{Namespace: "dsync", TTL: time.Minute})
	storetest.Check(t, err)
	defer s.Close()
	const mutexes, permits = 500, 5000
	claims := mutexClaims(mutexes + permits)
	for i := range permits {
		claims[i].Key, claims[i].Limit = "shared", permits
	}
	storetest.Check(t, errors.Join(enqueueAll(t, probed(t, s), claims)...))
	client.sent.Store(0)
	if live, sent := len(renewAll(t, s, claims).Live), client.sent.Load(); live != len(claims) || sent > 2 {
		t.Errorf("%d pipelines renewed %d of %d claims", sent, live, len(claims))
	}
}

func TestBadKeysFailOnlyTheirOwnSteps(t *testing.T) {
	for name, spoil := range map[string][]string{
		"wrong type":   {"MSET", "dsync:q:{k30}", "x", "dsync:q:{k31}", "x"},
		"foreign hash": {"EVAL", "for _, key in ipairs(KEYS) do redis.call('HSET', key, 'h', '2 17') end", "2", "dsync:q:{k30}", "dsync:q:{k31}"},
		"forbidden":    {"ACL", "SETUSER", "default", "resetkeys", "~dsync:q:{k?}", "~dsync:q:{k[^3]?}", "~dsync:q:{k3[^01]}"},
	} {
		t.Run(name, func(t *testing.T) {
			server := testredis.Start(t)
			s, claims := probed(t, connect(t, server.URL)), mutexClaims(60)
			server.Command(spoil...)
			check := func(call string, errs []error) {
				for i, err := range errs {
					if bad := i == 30 || i == 31; (err != nil) != bad || backend.IsPermanent(err) != bad {
						t.Errorf("%s on key %d: %v", call, i, err)
					}
				}
			}
			check("Enqueue", enqueueAll(t, s, claims))
			if r := renewAll(t, s, claims); len(r.Live) != 58 || len(r.Unsure) != 2 {
				t.Errorf("%d claims are live, and these are unsure: %v", len(r.Live), r.Unsure)
			}
			check("Remove", removeAll(t, s, claims))
		})
	}
}

func TestCombinedRenewalLeavesADemotedPrimary(t *testing.T) {
	server := testredis.Start(t)
	s := probed(t, connect(t, server.URL))
	server.Command("REPLICAOF", "127.0.0.1", strconv.Itoa(testserver.FreePort(t)))
	a := newAdmin(t, server.Addr)
	before := a.stat("total_connections_received:")
	storetest.Eventually(t, "a new connection", func() bool {
		if _, err := s.Renew(t.Context(), []backend.Ref{{Key: "a", ID: 1}, {Key: "b", ID: 2}}); err == nil || backend.IsPermanent(err) {
			t.Fatalf("a renewal on a replica gives %v", err)
		}
		return a.stat("total_connections_received:") > before
	})
}

func TestCombinedRenewalWaitsForTheReplica(t *testing.T) {
	p := startPair(t)
	s, claims := probed(t, connect(t, p.url)), mutexClaims(2)
	storetest.Check(t, errors.Join(enqueueAll(t, s, claims)...))
	if r := renewAll(t, s, claims); len(r.Live) != 2 {
		t.Errorf("with the replica: %+v", r)
	}
	p.link.Drop()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if r, err := s.Renew(ctx, []backend.Ref{claims[0].Ref, claims[1].Ref}); err == nil {
		t.Errorf("without the replica: %+v", r)
	}
}

// A shardingProxy spreads keys over servers as Envoy does. It routes a script by
// its first key, and each key of a DEL by itself.
type shardingProxy struct {
	redisstore.Client
	shards []redisstore.Client
	inUse  *atomic.Int32 // how many of the shards get keys
}

func (p shardingProxy) shard(key string) int {
	return int(crc32.ChecksumIEEE([]byte(key))) % int(p.inUse.Load())
}

func (p shardingProxy) Do(ctx context.Context, cmd redisstore.Command) (redisstore.Reply, error) {
	if cmd.Words[0] != "DEL" {
		return p.shards[p.shard(cmd.Key)].Do(ctx, cmd)
	}
	sum := redisstore.Reply{IsInt: true}
	for _, key := range cmd.Words[1:] {
		reply, err := p.shards[p.shard(key)].Do(ctx, redisstore.Command{Words: []string{"DEL", key}})
		if err != nil {
			return reply, err
		}
		sum.Int += reply.Int
	}
	return sum, nil
}

func (p shardingProxy) DoAll(ctx context.Context, cmds []redisstore.Command) []redisstore.Result {
	results := make([]redisstore.Result, len(cmds))
	for i, cmd := range cmds {
		results[i].Value, results[i].Err = p.Do(ctx, cmd)
	}
	return results
}

func TestQueuesStayOnTheirServersBehindAProxy(t *testing.T) {
	for name, grows := range map[string]bool{"with two servers": false, "that gains a server": true} {
		t.Run(name, func(t *testing.T) {
			servers := []*testredis.Server{testredis.Start(t), testredis.Start(t)}
			proxy := shardingProxy{inUse: new(atomic.Int32)}
			for _, server := range servers {
				proxy.Client = rueidisconn.New(newAdmin(t, server.Addr).client)
				proxy.shards = append(proxy.shards, proxy.Client)
			}
			const ttl = 3 * time.Second
			proxy.inUse.Store(1)
			store := redisstore.NewStore(redisstore.New(proxy))
			s, err := store.Open(t.Context(), backend.Config{Namespace: "dsync", TTL: ttl})
			storetest.Check(t, err)
			defer s.Close()
			if grows {
				probed(t, s)
				proxy.inUse.Store(2)
				time.Sleep(ttl) // what the session has found out counts for this long
			} else {
				proxy.inUse.Store(2)
				probed(t, s)
			}

			claims := mutexClaims(60)
			storetest.Check(t, errors.Join(enqueueAll(t, s, claims)...))
			if r := renewAll(t, s, claims); len(r.Live) != len(claims) {
				t.Errorf("%d claims are live", len(r.Live))
			}
			for i, server := range servers {
				for _, key := range server.Command("KEYS", "dsync:q:*") {
					if proxy.shard(key) != i {
						t.Fatalf("%s is on the wrong server, where other clients do not see its holder", key)
					}
				}
			}
		})
	}
}

func TestSessionGoesOnSharingScriptsAfterATTL(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	server := testredis.Start(t)
	a := newAdmin(t, server.Addr)
	store := redisstore.NewStore(redisstore.New(rueidisconn.New(a.client)))
	s, err := store.Open(t.Context(), backend.Config{Namespace: "dsync", TTL: ttl})
	storetest.Check(t, err)
	defer s.Close()
	probed(t, s)
	time.Sleep(ttl)
	before := a.scripts()
	renewAll(t, s, mutexClaims(1000))
	if got := a.scripts() - before; got != 5 {
		t.Errorf("a probe and a renewal of 1,000 claims took %d scripts", got)
	}
}

func TestBatchWaitsForNoEarlierReply(t *testing.T) {
	server, link := testredis.Start(t), faultproxy.New()
	t.Cleanup(link.Close)
	s, claims := probed(t, connect(t, "redis://"+link.Route(server.Addr))), mutexClaims(100)
	storetest.Check(t, errors.Join(enqueueAll(t, s, claims[:2])...)) // caches the script
	server.Command("FLUSHALL")
	link.LoseReplies()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan []error)
	go func() {
		ended <- atOnce(len(claims), func(i int) error {
			_, _, err := s.Enqueue(ctx, claims[i])
			return err
		})
	}()
	storetest.Eventually(t, "every claim to arrive", func() bool { return len(server.Command("KEYS", "dsync:q:*")) == len(claims) })
	cancel()
	for _, err := range storetest.Receive(t, "the calls to end", ended) {
		if err == nil {
			t.Fatal("a call succeeded with no reply")
		}
	}
}

func TestBatchOutlivesTheCallersThatGiveUp(t *testing.T) {
	server := testredis.Start(t)
	s, claims := probed(t, connect(t, server.URL+"?write_timeout=1h")), mutexClaims(60)
	server.Pause()
	hasty, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	var gaveUp atomic.Int32
	storetest.Check(t, errors.Join(atOnce(len(claims), func(i int) error {
		if i%2 == 1 {
			_, _, err := s.Enqueue(t.Context(), claims[i])
			return err
		}
		_, _, _ = s.Enqueue(hasty, claims[i])
		if gaveUp.Add(1) == 30 {
			server.Resume()
		}
		return nil
	})...))
}

// rueidis notices only the deadline of a request that has the connection to itself.
func TestLoneCallEndsWhenItIsCancelledBeforeItsDeadline(t *testing.T) {
	t.Parallel()
	link := faultproxy.New()
	t.Cleanup(link.Close)
	s := connect(t, "redis://"+link.Route(testredis.Start(t).Addr)+"?write_timeout=1h")
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		for range 10 { // so that the last one is quick
			_, _ = s.Queue(ctx, "k")
		}
		link.Drop()
		time.AfterFunc(10*time.Millisecond, cancel)
		_, err := s.Queue(ctx, "k")
		ended <- err
	}()
	if err := storetest.Receive(t, "the call to end", ended); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
