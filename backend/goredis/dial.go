package goredis

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// private returns the options for a client of dsync's own. It takes from given only
// the way to the server and the way to log in.
func private(given *redis.Options) *redis.Options {
	return &redis.Options{
		Network: given.Network, Addr: given.Addr, Dialer: given.Dialer, DialTimeout: given.DialTimeout, TLSConfig: given.TLSConfig,
		DB: given.DB, ClientName: given.ClientName, OnConnect: given.OnConnect,
		Username: given.Username, Password: given.Password, AuthEmptyPassword: given.AuthEmptyPassword, CredentialsProvider: given.CredentialsProvider,
		CredentialsProviderContext: given.CredentialsProviderContext, StreamingCredentialsProvider: given.StreamingCredentialsProvider,

		// The engine decides when to try again, and each request has a deadline.
		MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true, ReadTimeout: -1,
		// The lanes and the limit on WAIT keep a pool far below this size. Renewals take
		// its connections in turn, which keeps a few of them open.
		PoolSize: 64, PoolFIFO: true, PipelinePoolSize: -1, ConnMaxIdleTime: time.Minute,
		// These make HELLO the only round trip of a handshake.
		Protocol: 2, DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

func (s *server) newPool() *pool {
	p, opt, made := new(pool), private(s.given), time.Now()
	var first sync.Once
	opt.Dialer = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := s.dial(ctx)
		if err != nil {
			// go-redis would print the error, and after many of them stop dialling for a second.
			return unmade{fmt.Errorf("%w", err)}, nil // it unwraps a handshake's error once
		}
		if s.origin.sentinel() && !s.leadsTo(p, conn) {
			s.retire(p)
		}
		s.mu.Lock()
		p.peer = peer(conn)
		s.mu.Unlock()
		watched := backendkit.Bind(s.life, s.sockets.Watch(conn, s.given.Addr))
		if raw, ok := conn.(syscall.Conn); ok {
			return peekable{watched, raw}, nil
		}
		return watched, nil
	}
	opt.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		s.greeted(ctx) // not before now, because a proxy accepts connections even if its server is down
		first.Do(func() {
			if time.Since(made) > distant {
				s.warmUp()
			}
		})
		if s.given.OnConnect == nil {
			return nil
		}
		return s.given.OnConnect(ctx, conn)
	}
	p.Client = redis.NewClient(opt)
	return p
}

// distant is the time to connect above which a burst of requests should not have to.
const distant = 50 * time.Millisecond

// warmUp opens a lane's worth of connections in the background.
func (s *server) warmUp() {
	for range laneWidth {
		s.life.Tasks.Go(func() { s.pipeline(s.life, []redisstore.Command{{Words: []string{"PING"}}}) })
	}
}

// awaited is a context key. It marks a request that a caller of dsync may be waiting for.
type awaited struct{}

// greeted reports a handshake as progress, but only once until the server runs a
// script. A server that has paused its writes greets any number of connections.
func (s *server) greeted(ctx context.Context) {
	if ctx.Value(awaited{}) != nil && !s.onlyGreets.Swap(true) {
		s.heard()
	}
}

// dial calls the caller's Dialer, and returns when ctx or the session ends. The Dialer
// for Sentinel may take longer, since it shares a mutex with the caller's own requests.
func (s *server) dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	done := make(chan backendkit.Result[net.Conn])
	go func() {
		conn, err := s.given.Dialer(ctx, s.given.Network, s.given.Addr)
		select {
		case done <- backendkit.Result[net.Conn]{Value: conn, Err: err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	return backendkit.Await(ctx, done)
}

func peer(conn net.Conn) string { return fmt.Sprint(conn.RemoteAddr()) }

// A peekable connection lets go-redis see that the server has closed it while it was idle.
type peekable struct {
	net.Conn
	raw syscall.Conn
}

func (p peekable) SyscallConn() (syscall.RawConn, error) { return p.raw.SyscallConn() }

// An unmade connection reports why it could not be made when it is first used.
type unmade struct{ err error }

func (u unmade) Read([]byte) (int, error)       { return 0, u.err }
func (u unmade) Write([]byte) (int, error)      { return 0, u.err }
func (unmade) Close() error                     { return nil }
func (unmade) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (unmade) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (unmade) SetDeadline(time.Time) error      { return nil }
func (unmade) SetReadDeadline(time.Time) error  { return nil }
func (unmade) SetWriteDeadline(time.Time) error { return nil }
