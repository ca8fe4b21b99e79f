// Package faultproxy puts a faulty network between a client and its servers,
// as a TCP proxy on 127.0.0.1.
package faultproxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

type fault int

const (
	none fault = iota
	drop
	cut
	loseReplies
	detain
)

// A Link is one client's network path to any number of servers. Of Drop, Cut,
// LoseReplies and Detain, the one called last is in force; Delay adds to it.
// Its methods may be called concurrently.
type Link struct {
	ctx     context.Context // ends on Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex // guards the fields below
	fault   fault
	delay   time.Duration
	changed chan struct{}           // closed and replaced when fault is set
	routes  map[string]net.Listener // by the server's address
	moved   map[string]string       // where a server's new connections go instead
	conns   map[*conn]struct{}
}

// New returns a healthy Link. The caller must close it.
func New() *Link {
	ctx, cancel := context.WithCancel(context.Background())
	return &Link{
		ctx:     ctx,
		cancel:  cancel,
		changed: make(chan struct{}),
		routes:  make(map[string]net.Listener),
		moved:   make(map[string]string),
		conns:   make(map[*conn]struct{}),
	}
}

// Route returns the address at which the server at addr is reached through l,
// the same each time. An address that Route returned is its own route. Route
// panics if l is closed or no loopback port is free.
func (l *Link) Route(addr string) string {
	via, err := l.route(addr)
	if err != nil {
		panic(err)
	}
	return via
}

// Dial connects to the TCP server at addr through l.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	via, err := l.route(addr)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, via)
}

func (l *Link) route(addr string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return "", fmt.Errorf("faultproxy: route to %s: %w", addr, net.ErrClosed)
	}
	for server, ln := range l.routes {
		if via := ln.Addr().String(); addr == server || addr == via {
			return via, nil
		}
	}
	ln, err := new(net.ListenConfig).Listen(l.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("faultproxy: route to %s: %w", addr, err)
	}
	l.routes[addr] = ln
	l.running.Go(func() { l.accept(ln, addr) })
	return ln.Addr().String(), nil
}

func (l *Link) accept(ln net.Listener, addr string) {
	for {
		client, err := ln.Accept()
		if err != nil {
			return
		}
		l.mu.Lock()
		if l.fault == cut || l.ctx.Err() != nil {
			reset(client)
		} else {
			c := newConn(l, client)
			l.conns[c] = struct{}{}
			server := cmp.Or(l.moved[addr], addr)
			l.running.Go(func() { c.serve(server) })
		}
		l.mu.Unlock()
	}
}

// Drop silently stalls all traffic, that of new connections and the closing of
// old ones included. It flows again on Heal, as TCP would retransmit it.
func (l *Link) Drop() { l.set(drop) }

// Cut resets every connection, and each new one as soon as it is made. The
// ports stay bound, so that nothing else can take them before Heal.
func (l *Link) Cut() { l.set(cut) }

// LoseReplies lets requests arrive and discards what the servers send. Heal
// resets the connections that lost something.
func (l *Link) LoseReplies() { l.set(loseReplies) }

// Detain keeps requests back until Deliver. Heal or Cut resets the client's end
// of the connections that sent any, and the server's end stays open, so the
// requests land after the client has given up on them.
func (l *Link) Detain() { l.set(detain) }

// Delay makes traffic take d longer in each direction.
func (l *Link) Delay(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = d
}

// Move sends new connections for the server at addr to another, as a change of
// DNS does, and leaves the old ones alone.
func (l *Link) Move(addr, to string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.moved[addr] = to
}

// Heal ends the fault in force and any delay.
func (l *Link) Heal() {
	l.Delay(0)
	l.set(none)
}

func (l *Link) set(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = f
	for c := range l.conns {
		switch {
		case len(c.detained) > 0:
			if f != detain {
				reset(c.client)
			}
		case f == cut, c.lostReply && f != loseReplies:
			c.abort()
		}
	}
	close(l.changed)
	l.changed = make(chan struct{})
}

// Detained returns how many bytes await Deliver.
func (l *Link) Detained() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for c := range l.conns {
		n += len(c.detained)
	}
	return n
}

// Deliver sends the detained requests to their servers and ends their
// connections. It returns when each server has hung up, or had a second to.
func (l *Link) Deliver() {
	var late []*conn
	l.mu.Lock()
	for c := range l.conns {
		if len(c.detained) > 0 {
			reset(c.client)
			c.deliver()
			late = append(late, c)
		}
	}
	l.mu.Unlock()
	for _, c := range late {
		<-c.done
	}
}

// Conns returns how many connections are open through l.
func (l *Link) Conns() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

// Close resets every connection, frees the ports, and returns when l's
// goroutines have ended.
func (l *Link) Close() {
	l.mu.Lock()
	l.cancel()
	for _, ln := range l.routes {
		_ = ln.Close()
	}
	l.mu.Unlock()
	l.running.Wait()
}
