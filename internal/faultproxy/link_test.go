package faultproxy_test

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync/internal/faultproxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a link to a server that reports and echoes each byte it gets.
type rig struct {
	*faultproxy.Link
	t    *testing.T
	addr string
	got  chan byte
}

func newRig(t *testing.T) *rig {
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{faultproxy.New(), t, ln.Addr().String(), make(chan byte, 16)}
	t.Cleanup(func() { r.Close(); _ = ln.Close() })
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			go r.echo(c)
		}
	}()
	return r
}

func (r *rig) echo(c net.Conn) {
	b := make([]byte, 1)
	for n, _ := c.Read(b); n > 0; n, _ = c.Read(b) {
		r.got <- b[0]
		_, _ = c.Write(b)
	}
	_ = c.Close()
}

func (r *rig) dial() net.Conn {
	c, err := r.Dial(r.t.Context(), "tcp", r.addr)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (r *rig) send(c net.Conn) net.Conn {
	if _, err := c.Write([]byte{'x'}); err != nil {
		r.t.Fatal(err)
	}
	return c
}

// expect checks that a read of c meets with an "echo", "silence" or a "reset".
func (r *rig) expect(c net.Conn, want string) {
	r.t.Helper()
	wait := 5 * time.Second
	if want == "silence" {
		wait = 100 * time.Millisecond
	}
	_ = c.SetReadDeadline(time.Now().Add(wait))
	got := "echo"
	if _, err := c.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		got = "silence"
	} else if err != nil {
		got = "reset"
	}
	if got != want {
		r.t.Fatalf("got %s, want %s", got, want)
	}
}

func (r *rig) arrived(want int) {
	r.t.Helper()
	if got := len(r.got); got != want {
		r.t.Fatalf("the server got %d bytes, want %d", got, want)
	}
}

func (r *rig) await(cond func() bool) {
	r.t.Helper()
	for start := time.Now(); !cond(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 5*time.Second {
			r.t.Fatal("timed out")
		}
	}
}

func TestRouteIsStable(t *testing.T) {
	r := newRig(t)
	if via := r.Route(r.addr); via == r.addr || r.Route(r.addr) != via || r.Route(via) != via {
		t.Fatalf("routes to %s: %s, then %s, and to that %s", r.addr, via, r.Route(r.addr), r.Route(via))
	}
}

func TestDropStallsUntilHeal(t *testing.T) {
	r := newRig(t)
	old := r.send(r.dial())
	r.expect(old, "echo")
	r.Drop()
	fresh := r.send(r.dial())
	r.expect(r.send(old), "silence")
	r.expect(fresh, "silence")
	r.arrived(1)
	r.Heal()
	r.expect(old, "echo")
	r.expect(fresh, "echo")
}

func TestDelayAppliesEachWay(t *testing.T) {
	r := newRig(t)
	r.Delay(50 * time.Millisecond)
	start := time.Now()
	r.expect(r.send(r.dial()), "echo")
	if took := time.Since(start); took < 100*time.Millisecond {
		t.Fatalf("the round trip took %v", took)
	}
}

func TestCutResetsAndRefuses(t *testing.T) {
	r := newRig(t)
	c := r.send(r.dial())
	r.expect(c, "echo")
	r.Cut()
	r.expect(c, "reset")
	if c, err := r.Dial(t.Context(), "tcp", r.addr); err == nil {
		r.expect(c, "reset")
		_ = c.Close()
	}
	r.Heal()
	r.expect(r.send(r.dial()), "echo")
}

func TestLoseRepliesLetsRequestsArrive(t *testing.T) {
	r := newRig(t)
	r.LoseReplies()
	c := r.send(r.dial())
	r.await(func() bool { return len(r.got) == 1 })
	r.expect(c, "silence")
	r.Heal()
	r.expect(c, "reset")
}

func TestDetainedRequestLandsAfterTheReset(t *testing.T) {
	r := newRig(t)
	r.Detain()
	c := r.send(r.dial())
	r.await(func() bool { return r.Detained() == 1 })
	r.Heal()
	r.expect(c, "reset")
	r.expect(r.send(r.dial()), "echo")
	r.arrived(1)
	r.Deliver()
	r.arrived(2)
}

func TestConnsCountsOpenConnections(t *testing.T) {
	r := newRig(t)
	c := r.dial()
	r.await(func() bool { return r.Conns() == 1 })
	_ = c.Close()
	r.await(func() bool { return r.Conns() == 0 })
}
