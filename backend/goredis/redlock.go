package goredis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redlock"
)

// A Redlock is the backend for a majority of independent servers. It shares its locks
// with package backend/redlock, which says what it can do.
type Redlock struct{ store redlock.Store }

// A RedlockOption configures a [Redlock].
type RedlockOption func(*Redlock)

// WithRestartDelay sets how long a server is ignored after it starts, because it
// may have forgotten a holder. The default is the client's TTL. If your clients
// have different TTLs, give all of them the longest as the delay. Use 0 only for
// servers with appendfsync always.
func WithRestartDelay(d time.Duration) RedlockOption {
	return func(r *Redlock) { r.store.RestartDelay = d }
}

// NewRedlock returns a backend that uses one client for each server. It fails if there
// are fewer than three, if two have the same address, or if one is nil or goes
// through Sentinel.
func NewRedlock(clients []*redis.Client, opts ...RedlockOption) (*Redlock, error) {
	r, seen := &Redlock{redlock.Store{RestartDelay: -1}}, make(map[string]bool)
	for i, client := range clients {
		if client == nil {
			return nil, fmt.Errorf("dsync: redlock: client %d is nil: pass the one that redis.NewClient returns for each server", i)
		}
		from := &origin{single: client.Options(), voter: true}
		if from.sentinel() {
			return nil, fmt.Errorf("dsync: redlock: client %d goes through Sentinel, and a promoted replica can lack votes: use servers that have no replicas", i)
		}
		if seen[from.single.Addr] {
			return nil, fmt.Errorf("dsync: redlock: two clients are for %s, which would have two votes", from.single.Addr)
		}
		seen[from.single.Addr], r.store.Servers = true, append(r.store.Servers, from)
	}
	if len(clients) < 3 {
		return nil, fmt.Errorf("dsync: redlock: %w", redlock.ErrTooFew)
	}
	return backendkit.Configure(r, opts), nil
}

// Open implements [backend.Backend].
func (r *Redlock) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	return r.store.Open(ctx, cfg)
}

// Close implements [backend.Backend]. It leaves the go-redis clients open.
func (r *Redlock) Close() error { return nil }
