package goredis

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// A lane is a few connections to a server. Requests that find them all busy wait, and
// then go together. Renewals are pipelines, and so never wait behind acquires.
type lane int

const (
	calls lane = iota
	pipelines
	lanes
)

const laneWidth = 4

// go-redis closes a connection whose request has timed out. So a request gets at least
// leastPatience, even if its caller gives up sooner.
const leastPatience, mostPatience = 2 * time.Second, 5 * time.Second

// A server is a session's connections to one Redis server.
type server struct {
	*client
	given   *redis.Options // by the caller
	lanes   [lanes]backendkit.Batcher[[]redisstore.Command, []redisstore.Result]
	sockets redisstore.Sockets

	probing    atomic.Bool // check is asking Sentinel
	onlyGreets atomic.Bool // it has answered no script since a handshake last counted as progress

	mu   sync.Mutex // guards pool, and the fields of every pool
	pool *pool      // nil until it is needed
}

// A pool is a go-redis client. After a failure its other connections are probably dead
// too, or lead to an old primary, so the whole pool is retired.
type pool struct {
	*redis.Client
	users int
	peer  string // where its connections lead
	feed  *feed
}

func newServer(c *client, given *redis.Options) *server {
	s := &server{client: c, given: given}
	for i := range s.lanes {
		l := &s.lanes[i]
		l.Width, l.Size, l.Overdue, l.Detach, l.Life, l.Run = laneWidth, 256, 500*time.Millisecond, true, c.life, s.batch
	}
	return s
}

// borrow returns the pool, which stays open until giveBack.
func (s *server) borrow() (*pool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, net.ErrClosed
	}
	if s.pool == nil {
		s.pool = s.newPool()
	}
	s.pool.users++
	return s.pool, nil
}

func (s *server) giveBack(p *pool) {
	s.mu.Lock()
	p.users--
	last := p.users == 0 && p != s.pool
	s.mu.Unlock()
	if last {
		p.Close()
	}
}

// retire makes later requests use new connections. If p is not nil, it does so only if p
// is still the pool in use.
func (s *server) retire(p *pool) {
	s.mu.Lock()
	if s.pool == nil || p != nil && p != s.pool {
		s.mu.Unlock()
		return
	}
	p, s.pool = s.pool, nil
	p.users++
	if p.feed != nil {
		p.feed.end(net.ErrClosed)
	}
	s.mu.Unlock()
	s.giveBack(p)
}

// check retires the pool if it has gone silent, or if Sentinel names another primary.
// The old primary goes on taking writes for some seconds after that.
func (s *server) check(silence time.Duration) {
	if s.sockets.DropSilent(silence) {
		s.retire(nil)
	}
	if !s.origin.sentinel() || !s.probing.CompareAndSwap(false, true) {
		return
	}
	s.life.Tasks.Go(func() {
		defer s.probing.Store(false)
		ctx, cancel := context.WithTimeout(s.life, mostPatience)
		defer cancel()
		s.mu.Lock()
		p := s.pool
		s.mu.Unlock()
		// Dialling is the only way to learn what the caller's client has heard from Sentinel.
		if conn, err := s.dial(ctx); err == nil {
			if p != nil && !s.leadsTo(p, conn) {
				s.retire(p)
			}
			conn.Close()
		}
	})
}

// leadsTo reports whether p's connections lead to the same server as conn.
func (s *server) leadsTo(p *pool, conn net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return p.peer == "" || p.peer == peer(conn)
}

// send sends a pipeline in a lane, and returns when ctx ends.
func (s *server) send(ctx context.Context, l lane, cmds []redisstore.Command) []redisstore.Result {
	results, err := s.lanes[l].Do(ctx, cmds)
	if err != nil {
		return failed(len(cmds), err)
	}
	return results
}

func (s *server) batch(ctx context.Context, requests [][]redisstore.Command) ([]backendkit.Result[[]redisstore.Result], error) {
	ctx, cancel := context.WithTimeout(ctx, mostPatience)
	defer cancel()
	rest, answers := s.pipeline(ctx, slices.Concat(requests...)), make([]backendkit.Result[[]redisstore.Result], len(requests))
	for i, cmds := range requests {
		answers[i].Value, rest = rest[:len(cmds)], rest[len(cmds):]
	}
	return answers, nil
}

// pipeline sends commands on one connection, once. It heeds only the deadline of ctx.
func (s *server) pipeline(ctx context.Context, cmds []redisstore.Command) []redisstore.Result {
	p, err := s.borrow()
	if err != nil {
		return failed(len(cmds), err)
	}
	defer s.giveBack(p)
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(s.life, max(time.Until(deadline), leastPatience))
	defer cancel()
	if s.guide.Load() == nil || slices.ContainsFunc(cmds, func(cmd redisstore.Command) bool { return cmd.Key != "" }) {
		ctx = context.WithValue(ctx, awaited{}, true) // it is not just a cluster's slots being read again
	}

	results, broken := exchange(ctx, p.Client, cmds), false
	for i, r := range results {
		if r.Err == nil && cmds[i].Key != "" {
			s.onlyGreets.Store(false)
		}
		_, refused := errors.AsType[redisstore.Refusal](r.Err)
		broken = broken || r.Err != nil && !refused || redisstore.Demoted(r.Err)
	}
	if broken {
		s.retire(p)
	}
	return results
}
