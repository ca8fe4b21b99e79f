package httpfence_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence"
	"github.com/dsync-go/dsync/fence/httpfence"
	"github.com/dsync-go/dsync/internal/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func guard(next http.HandlerFunc) http.Handler {
	return httpfence.NewGuard(new(fence.Memory), func(r *http.Request) string { return r.URL.Path }).Wrap(next)
}

// A call is a request whose handler works until it is told to finish.
type call struct {
	*httptest.ResponseRecorder
	working context.Context // nil until the handler starts
	finish  chan struct{}
}

type callKey struct{}

func startCalls() func(header, token string) *call {
	h := guard(func(_ http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(callKey{}).(*call)
		c.working = r.Context()
		<-c.finish
	})
	return func(header, token string) *call {
		c := &call{ResponseRecorder: httptest.NewRecorder(), finish: make(chan struct{})}
		r := httptest.NewRequestWithContext(context.WithValue(context.Background(), callKey{}, c), http.MethodPut, "/r", nil)
		r.Header.Set(header, token)
		go h.ServeHTTP(c, r)
		synctest.Wait()
		return c
	}
}

func finish(calls ...*call) {
	for _, c := range calls {
		close(c.finish)
	}
	synctest.Wait()
}

const write, read = "Fencing-Token", "Fencing-Read-Token"

func TestStaleWorkNeverOverlapsNewer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := startCalls()
		first, sibling := start(write, "1"), start(write, "1")
		second, third := start(write, "2"), start(write, "3")
		if sibling.working == nil || !errors.Is(context.Cause(first.working), dsync.ErrStaleToken) {
			t.Error("requests with one token must run side by side, and be told when overtaken")
		}
		if finish(first); third.working != nil {
			t.Error("a request started while a stale one was working")
		}
		if finish(sibling); third.working == nil || second.working != nil || second.Code != http.StatusPreconditionFailed {
			t.Errorf("only the newest must run; the one before got status %d", second.Code)
		}
		finish(second, third)
	})
}

func TestReadersShareAndRaiseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := startCalls()
		a, b, stale := start(read, "6"), start(read, "5"), start(write, "4")
		if a.working == nil || b.working == nil || stale.working != nil {
			t.Error("readers must run together, and keep an earlier writer out")
		}
		finish(a, b, stale)
		writer := start(write, "4")
		finish(writer)
		if late := start(read, "3"); writer.working == nil || late.Code != http.StatusPreconditionFailed {
			t.Error("only a writer must raise the fence")
		}
	})
}

func TestBadTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := startCalls()
		for token, want := range map[string]int{"": 428, "0": 400, "x": 400, "99999999999999999999": 400} {
			if got := start(write, token).Code; got != want {
				t.Errorf("token %q got status %d, want %d", token, got, want)
			}
		}
	})
}

func TestClientPausedInItsBodyDoesNotBlockItsSuccessor(t *testing.T) {
	reading := make(chan struct{}, 2)
	server := httptest.NewServer(guard(func(_ http.ResponseWriter, r *http.Request) {
		reading <- struct{}{}
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	storetest.Check(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "PUT /r HTTP/1.1\r\nHost: h\r\nFencing-Token: 1\r\nContent-Length: 9\r\n\r\nhalf")
	<-reading

	req, err := http.NewRequestWithContext(httpfence.WithToken(t.Context(), 2), http.MethodPut, server.URL+"/r", nil)
	storetest.Check(t, err)
	go func() {
		if resp, err := (&httpfence.Transport{Base: server.Client().Transport}).RoundTrip(req); err == nil {
			resp.Body.Close()
		}
	}()
	storetest.Receive(t, "the successor's request to be served", reading)
}
