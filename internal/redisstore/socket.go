package redisstore

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// leastSilence is longer than the round trip to a healthy server far away.
const leastSilence = 350 * time.Millisecond

var start = time.Now()

// Sockets is a set of open connections, which are watched for silence.
type Sockets struct{ open sync.Map }

// Watch adds conn, which leads to the server at addr, and returns the connection to
// use in its place. conn may be TLS.
func (set *Sockets) Watch(conn net.Conn, addr string) net.Conn {
	s := &socket{Conn: conn, tcp: conn, addr: addr, open: &set.open}
	if secure, ok := conn.(*tls.Conn); ok {
		s.tcp = secure.NetConn()
	}
	set.open.Store(s, nil)
	return s
}

// DropSilent closes the connections that have owed a reply for longer than limit,
// and reports whether there were any.
func (set *Sockets) DropSilent(limit time.Duration) (dropped bool) {
	for s := range set.open.Range {
		if s := s.(*socket); s.silentFor(limit) {
			s.Close()
			dropped = true
		}
	}
	return dropped
}

// A socket is a connection that knows for how long it has owed a reply.
type socket struct {
	net.Conn               // what the client uses, which may be TLS
	tcp       net.Conn     // below it
	addr      string       // of its server
	heard     atomic.Int64 // the last read, as time since start
	open      *sync.Map    // the set that has this socket until it is closed
	asked     atomic.Int64 // the first write since the last read, as time since start; or 0
	roundTrip atomic.Int64 // of its first request; 0 until that is answered
}

func (s *socket) Write(p []byte) (int, error) {
	if s.asked.Load() == 0 {
		s.asked.Store(int64(time.Since(start)))
	}
	return s.Conn.Write(p)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		now, asked := int64(time.Since(start)), s.asked.Swap(0)
		s.heard.Store(now)
		if s.roundTrip.Load() == 0 {
			s.roundTrip.Store(max(now-asked, 1))
		}
	}
	return n, err
}

// Close closes the socket. If it has gone silent, Close also closes the others to
// its server that have heard nothing since. They are probably dead too, and each
// one in the client's pool would otherwise cost an attempt to renew.
func (s *socket) Close() error {
	if _, wasOpen := s.open.LoadAndDelete(s); wasOpen && s.silentFor(leastSilence) {
		for other := range s.open.Range {
			if other := other.(*socket); other.addr == s.addr && other.roundTrip.Load() != 0 && other.heard.Load() < s.asked.Load() {
				s.open.Delete(other)
				other.tcp.Close()
			}
		}
	}
	return s.tcp.Close() // without TLS's closing message, which could block
}

// silentFor reports whether a reply is overdue by limit, and by the connection's
// own round trip too. The dial timeout covers the first request.
func (s *socket) silentFor(limit time.Duration) bool {
	asked, trip := time.Duration(s.asked.Load()), time.Duration(s.roundTrip.Load())
	return asked != 0 && trip != 0 && time.Since(start)-asked > max(limit, 2*trip)
}
