// Package redlock is the dsync backend for a majority of independent Redis
// servers. It keeps working, and loses no holder, while any minority is down.
//
// Importing it registers URLs of this form:
//
//	redlock://user:password@host1:6379,host2:6379,host3:6379/0
//
// They take the options that backend/redis has for one server, such as tls=true
// and cacert. The option restart_delay does the same as [WithRestartDelay]. The
// servers must not replicate each other. The user needs the right to run INFO.
//
// A claim is granted when a majority has voted for it and has then stored its token,
// so tokens rise from one majority to the next. Servers keep no waiting claims: there
// is no first-in, first-out order, and writers can starve. Voting cannot enforce a
// limit above one, because different holders can win different majorities. So a
// Semaphore with room for two or more holders returns [errors.ErrUnsupported], as do
// Limiter, Gate, Once and Periodic.
package redlock

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/nilcheck"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/redlock"
	"github.com/dsync-go/dsync/internal/rueidisconn"
)

// A Backend keeps votes on several Redis servers.
type Backend struct {
	store   redlock.Store
	dialled []*redisstore.Conn // the connections that a URL led to
}

// An Option configures a [Backend].
type Option func(*Backend)

// WithRestartDelay sets how long a server is ignored after it starts, because it
// may have forgotten a holder. The default is the client's TTL. If your clients
// have different TTLs, give all of them the longest as the delay. Use 0 only for
// servers with appendfsync always.
func WithRestartDelay(d time.Duration) Option {
	return func(b *Backend) { b.store.RestartDelay = d }
}

// New returns a backend that uses one client for each server. The caller owns
// the clients, and must keep them open for as long as any dsync client uses the
// backend. New fails if there are fewer than three, or if one is nil.
func New(clients []rueidis.Client, opts ...Option) (*Backend, error) {
	if len(clients) < 3 {
		return nil, fmt.Errorf("dsync: redlock: %w", redlock.ErrTooFew)
	}
	b := &Backend{store: redlock.Store{RestartDelay: -1}}
	for i, client := range clients {
		if nilcheck.Is(client) {
			return nil, fmt.Errorf("dsync: redlock: client %d is nil: pass the one that rueidis.NewClient returns for each server", i)
		}
		b.store.Servers = append(b.store.Servers, redisstore.New(rueidisconn.New(client)))
	}
	return backendkit.Configure(b, opts), nil
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	return b.store.Open(ctx, cfg)
}

// Close implements [backend.Backend].
func (b *Backend) Close() error {
	for _, server := range b.dialled {
		server.Close()
	}
	return nil
}
