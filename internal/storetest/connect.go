package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/testserver"
)

// Secret is the password for the URLs of tests. No error may show it.
const Secret = "hunter2"

// failedOpen returns the error of an Open that must fail within limit.
func failedOpen(ctx context.Context, t *testing.T, url string, limit time.Duration) error {
	t.Helper()
	start := time.Now()
	c, err := dsync.Open(ctx, url)
	took := time.Since(start)
	if err == nil {
		c.Close()
		t.Fatalf("Open(%s) succeeded", url)
	}
	t.Logf("after %v: %v", took.Round(time.Millisecond), err)
	if took > limit {
		t.Errorf("Open(%s) took %v, want at most %v", url, took, limit)
	}
	if strings.Contains(err.Error(), Secret) {
		t.Errorf("the error shows the password: %v", err)
	}
	return err
}

// Refused checks that Open fails at once, with an error that mentions advice and
// does not pass for an outage.
func Refused(t *testing.T, url, advice string) {
	t.Helper()
	err := failedOpen(t.Context(), t, url, 2*time.Second)
	if errors.Is(err, dsync.ErrUnavailable) || !strings.Contains(err.Error(), advice) {
		t.Errorf("Open(%s): %v; want a mention of %q and no ErrUnavailable", url, err, advice)
	}
}

// Unreachable checks how Open fails on a closed port and on a server that does
// not answer. It leaves the server paused.
func Unreachable(t *testing.T, server *testserver.Server) {
	scheme, _, _ := strings.Cut(server.URL, "://")
	closed := fmt.Sprintf("%s://app:%s@127.0.0.1:%d", scheme, Secret, testserver.FreePort(t))
	if err := failedOpen(t.Context(), t, closed, 2*time.Second); !errors.Is(err, dsync.ErrUnavailable) || !strings.Contains(err.Error(), "refused") {
		t.Errorf("on a closed port: %v; want ErrUnavailable and its cause", err)
	}

	server.Pause()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := failedOpen(ctx, t, server.URL, time.Second); !errors.Is(err, dsync.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("on a silent server: %v; want ErrUnavailable and the context's error", err)
	}
}

// MutualTLS checks that a server which demands a certificate from certs serves a
// client that has one, and that each side refuses a stranger.
func MutualTLS(t *testing.T, storeURL string, certs testserver.Certs) {
	url := storeURL + "?" + certs.Query().Encode()
	l := Lock(t, Open(t, url), "k")
	PassDown(t, l, Line(t, "k", Open(t, url))...)

	query := certs.Query()
	query.Set("cacert", testserver.NewCerts(t).CA)
	Refused(t, storeURL+"?"+query.Encode(), "certificate")

	// Under TLS 1.3 the client may see only a closed connection, as in an outage.
	query = certs.Query()
	query.Del("cert")
	query.Del("key")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_ = failedOpen(ctx, t, storeURL+"?"+query.Encode(), 2*time.Second)
}

// FollowsAFailover checks that a client of url leaves the server at old, which
// demote makes read-only without hanging up, once its name leads to successor.
func FollowsAFailover(t *testing.T, url, old, successor string, demote func()) {
	link := faultproxy.New()
	t.Cleanup(link.Close)
	onlooker := Open(t, strings.Replace(url, old, successor, 1))                          // this sets it up, as replication would have
	c := Open(t, strings.Replace(url, old, link.Route(old), 1), dsync.WithTTL(time.Hour)) // no renewal comes to its aid
	Check(t, Lock(t, c, "before").Release())
	link.Move(old, successor)
	demote()
	Lock(t, c, "after")
	Queued(t, onlooker, "after", 1)
}
