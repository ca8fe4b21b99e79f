// Package redis is the dsync backend for Redis and Valkey, on rueidis.
//
// It registers the URLs redis:// and rediss:// (TLS), in the form that
// [rueidis.ParseURL] reads:
//
//	redis://user:password@host:6379/0
//
// An uncontended acquire is one request, and so is its release. A release
// grants the key to the next waiter and pushes the grant to it. The number of
// connections does not depend on the number of keys.
//
// Redis can forget: a failover, an eviction, or a restart without persistence
// may drop a holder, which is told at its next renewal. Tokens still rise,
// unless the new server's clock is behind the last token.
package redis

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A Backend keeps queues in Redis.
type Backend struct {
	client  rueidis.Client
	cluster bool
	publish string // the command that scripts publish with
	hangUp  func() // closes client, if the backend made it

	tasks    tasks.Group  // goroutines that are in a call on client
	inFlight atomic.Int64 // such calls
	answered atomic.Int64 // when one last got a reply, as time since start
}

// New returns a backend on a client that the caller owns, and must keep open
// for as long as any dsync client uses it.
func New(client rueidis.Client) *Backend {
	b := &Backend{client: client, publish: "PUBLISH"}
	if client.Mode() == rueidis.ClientModeCluster {
		b.cluster, b.publish = true, "SPUBLISH"
	}
	return b
}

// Open implements [backend.Backend]. Redis has no sessions, so a session is
// only a name, and each claim has its own expiry.
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s := &session{
		Backend: b,
		cfg:     cfg,
		id:      rand.Text()[:20],
		ttl:     strconv.FormatInt(cfg.TTL.Milliseconds()+1, 10), // the scripts round the time down
	}
	s.mutexText = s.encode(backend.Claim{Weight: 1, Limit: 1})
	s.inbox.init(b)
	if _, err := s.Queue(ctx, "dsync.ping"); err != nil { // also proves the right to run scripts
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close implements [backend.Backend].
func (b *Backend) Close() error {
	if b.hangUp != nil {
		b.hangUp()
		b.tasks.Close()
	}
	return nil
}
