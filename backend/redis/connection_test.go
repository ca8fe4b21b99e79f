package redis_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestSilentConnectionsAreReplacedInsideTheTTL(t *testing.T) {
	t.Parallel()
	const ttl = 2500 * time.Millisecond
	for _, replicas := range []string{"0", "1"} {
		t.Run("replicas="+replicas, func(t *testing.T) {
			t.Parallel()
			relay := testredis.StartRelay(t, startPair(t).primary)
			c := storetest.Open(t, "redis://"+relay.Addr+"?replicas="+replicas, dsync.WithTTL(ttl))
			var running sync.WaitGroup
			for i := range 10 { // with replicas, these fill the pool of connections
				running.Go(func() {
					if l, err := dsync.NewMutex(c, fmt.Sprint(i)).Acquire(t.Context()); err != nil || l.Release() != nil {
						t.Errorf("key %d: %v", i, err)
					}
				})
			}
			running.Wait()
			l := storetest.Lock(t, c, "k")
			relay.Forget()
			storetest.Keeps(t, l, ttl)
			storetest.Check(t, l.Release())
		})
	}
}

func TestDistantConnectionIsNotTakenForSilent(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	s, link := testredis.Start(t), faultproxy.New()
	t.Cleanup(link.Close)
	link.Delay(150 * time.Millisecond)
	a := newAdmin(t, s.Addr)
	l := storetest.Lock(t, storetest.Open(t, "redis://"+link.Route(s.Addr), dsync.WithTTL(ttl)), "k")
	before := a.stat("total_connections_received:")
	storetest.Keeps(t, l, ttl)
	if made := a.stat("total_connections_received:") - before; made != 0 {
		t.Errorf("%d new connections were made", made)
	}
}

// The certificate is for localhost and 127.0.0.1, and not for the address announced.
func TestTLSClusterIsCheckedAgainstTheURLsHost(t *testing.T) {
	t.Parallel()
	const announced = "127.0.0.2"
	listener, err := net.Listen("tcp", announced+":0")
	if err != nil {
		t.Skipf("this system has only one loopback address: %v", err)
	}
	listener.Close()
	certs := testserver.NewCerts(t)
	s := testredis.StartTLS(t, certs, "--bind", "127.0.0.1", announced, "--cluster-announce-ip", announced,
		"--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", strconv.Itoa(testserver.FreePort(t)))
	s.Command("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	storetest.Eventually(t, "the cluster", func() bool { return strings.Contains(s.Command("CLUSTER", "INFO")[0], "cluster_state:ok") })
	url := s.URL + "?" + certs.Query().Encode()
	passesTheLock(t, strings.Replace(url, "127.0.0.1", "localhost", 1))
	storetest.Refused(t, strings.Replace(url, "127.0.0.1", announced, 1), "certificate")
}

func TestOpenNamesTheWrongKindOfPort(t *testing.T) {
	t.Parallel()
	s := testredis.Start(t)
	storetest.Open(t, "valkey://"+s.Addr)
	storetest.Refused(t, "rediss://:"+storetest.Secret+"@"+s.Addr, "does not speak TLS")
	storetest.Refused(t, "valkeys://"+s.Addr, "does not speak TLS")
	proxy := testredis.StartTwemproxy(t, s)
	storetest.Refused(t, proxy.URL, "twemproxy")
	storetest.Refused(t, proxy.URL+"?protocol=2", "twemproxy")
}

// By default rueidis spreads requests over several connections, dials each when it
// first picks it, and ignores a cancellation during the handshake.
func TestCallOnTheCallersClientEndsDuringAHandshake(t *testing.T) {
	t.Parallel()
	server, silent := testredis.Start(t), faultproxy.New()
	t.Cleanup(silent.Close)
	var stalling atomic.Bool
	s := sessionOn(t, rueidis.ClientOption{
		InitAddress: []string{server.Addr}, PipelineMultiplex: 4, Dialer: net.Dialer{Timeout: 10 * time.Second},
		DialCtxFn: func(ctx context.Context, addr string, d *net.Dialer, _ *tls.Config) (net.Conn, error) {
			if stalling.Load() {
				addr = silent.Route(addr)
			}
			return d.DialContext(ctx, "tcp", addr)
		},
	}).(backend.Session)

	// Load the script, so that a call is one request and needs only one good connection.
	_, err := s.Queue(t.Context(), "k")
	storetest.Check(t, err)
	silent.Drop()
	stalling.Store(true)
	storetest.Eventually(t, "a call that follows an answer and has to dial", func() bool {
		call := func() error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer time.AfterFunc(20*time.Millisecond, cancel).Stop()
			began := time.Now()
			_, err := s.Queue(ctx, "k")
			if took := time.Since(began); took > 5*time.Second {
				t.Fatalf("a cancelled call took %v", took)
			}
			return err
		}
		return call() == nil && call() != nil
	})
	silent.Cut()
}
