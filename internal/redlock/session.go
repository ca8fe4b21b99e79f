package redlock

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

// Each server keeps its votes on a key in the hash <namespace>:r:{<key>}, laid
// out as lua/votes.lua says.
//
//go:embed lua
var luaFiles embed.FS

var (
	voteScript     = redisstore.Load(luaFiles, "vote")
	commitScript   = redisstore.Load(luaFiles, "commit")
	withdrawScript = redisstore.Load(luaFiles, "withdraw")
	evictScript    = redisstore.Load(luaFiles, "evict")
	renewScript    = redisstore.Load(luaFiles, "renew")
	listScript     = redisstore.Load(luaFiles, "list")
)

const pingKey = "dsync.ping"

type session struct {
	store      *Store
	servers    []*redisstore.Conn
	cfg        backend.Config
	id         string
	names      redisstore.Names
	ttl, delay string // in ms
	longest    string // the longer of the two, which covers any client's TTL

	life      *backendkit.Life
	doubts    []backendkit.Doubts[vote] // by server: the votes whose withdrawal has failed
	subscribe sync.Once
	renewals  atomic.Int64 // begun so far; changed under mu

	mu        sync.Mutex // guards the rest
	attempts  int64      // made so far, by all claims
	claims    map[uint64]*claim
	listeners map[string]redisstore.Listeners // by the name of a key's hash
}

func (s *session) field(id uint64) string { return "c:" + s.id + "." + strconv.FormatUint(id, 10) }

var errNoCells = fmt.Errorf("Redlock cannot keep rates or marks: %w", errors.ErrUnsupported) //nolint:staticcheck // a proper noun

func (s *session) Load(context.Context, string) (backend.Cell, error) {
	return backend.Cell{}, errNoCells
}

func (s *session) Swap(context.Context, string, string, string, time.Duration) error {
	return errNoCells
}

func (s *session) Revoke(context.Context) error { return nil }

// Close does not wait for requests that are still running. A client may stop waiting
// for a silent server only when its connections are closed, so whoever closes them
// waits.
func (s *session) Close() {
	s.life.End(nil)
	for i, server := range s.servers {
		s.store.Servers[i].Disconnect(server)
	}
}
