package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// distance is the round trip that the distant cells add.
const distance = 2 * time.Millisecond

// A relay is a TCP proxy that delays replies, and counts bytes and connections.
// Package faultproxy sleeps on Go's timers, which are too coarse for a delay of 2 ms.
type relay struct {
	addr         string
	delay        time.Duration
	bytes, conns atomic.Int64 // bytes in both directions; open connections
}

// startRelay starts a relay to the server at target. It runs until h cleans up.
func startRelay(h *host, target string, delay time.Duration) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	r := &relay{addr: listener.Addr().String(), delay: delay}
	ctx, cancel := context.WithCancel(background)
	var running sync.WaitGroup
	h.Cleanup(func() { cancel(); listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(ctx, client, target) })
		}
	})
	return r
}

// A chunk is the result of one read.
type chunk struct {
	data []byte
	due  time.Time
}

// serve hangs up on both sides once either does, or anything fails.
func (r *relay) serve(ctx context.Context, client net.Conn, target string) {
	r.conns.Add(1)
	defer r.conns.Add(-1)
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { client.Close(); server.Close() })()
	timer, err := newFineTimer()
	if err != nil {
		return
	}
	defer timer.Close()

	var pumps sync.WaitGroup
	replies := make(chan chunk, 1024)
	pumps.Go(func() {
		r.read(client, func(data []byte) { _, _ = server.Write(data) }) // if it is broken, its reader finds out
		server.Close()
	})
	pumps.Go(func() { // reads ahead, so that the delays of successive replies overlap
		r.read(server, func(data []byte) { replies <- chunk{bytes.Clone(data), time.Now().Add(r.delay)} })
		close(replies)
	})
	for reply := range replies {
		timer.sleep(time.Until(reply.due))
		_, _ = client.Write(reply.data) // likewise
	}
	client.Close()
	pumps.Wait()
}

func (r *relay) read(from net.Conn, pass func([]byte)) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		r.bytes.Add(int64(n))
		pass(buffer[:n])
	}
}

// measureRoundTrip returns the median time that a byte takes through a relay to an echo server and back.
func measureRoundTrip(delay time.Duration) time.Duration {
	times := make([]time.Duration, 51)
	withServers(func(h *host) {
		echo, err := net.Listen("tcp", "127.0.0.1:0")
		must(err)
		defer echo.Close()
		go func() { // ends with the relay's connection
			if conn, err := echo.Accept(); err == nil {
				_, _ = io.Copy(conn, conn)
				conn.Close()
			}
		}()
		conn, err := net.Dial("tcp", startRelay(h, echo.Addr().String(), delay).addr)
		must(err)
		defer conn.Close()
		for i := range times {
			began, ping := time.Now(), []byte{0}
			must(errOf(conn.Write(ping)))
			must(errOf(conn.Read(ping)))
			times[i] = time.Since(began)
		}
	})
	slices.Sort(times)
	return times[len(times)/2]
}
