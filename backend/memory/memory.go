// Package memory is a dsync backend that keeps its queues in the process, with
// real sessions and expiry. It serves tests and single-process programs, works
// inside testing/synctest, and is the shortest example of a backend.
//
// It registers the URL mem://name. All clients that open one name in a process
// share one store.
package memory

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
)

var named struct {
	sync.Mutex // guards stores
	stores     map[string]*Backend
}

func init() {
	named.stores = make(map[string]*Backend)
	backend.Register("mem", func(_ context.Context, url string) (backend.Backend, error) {
		name := strings.Trim(strings.TrimPrefix(url, "mem:"), "/")
		named.Lock()
		defer named.Unlock()
		if named.stores[name] == nil {
			named.stores[name] = New()
		}
		return named.stores[name], nil
	})
}

// A Backend is a store in memory. Clients that share it contend for its keys.
type Backend struct {
	mu      sync.Mutex // guards the rest, and all sessions, queues, claims and cells
	queues  map[name]*queue
	cells   map[name]*cell
	lastSeq int64
}

// New returns an empty store.
func New() *Backend {
	return &Backend{queues: make(map[name]*queue), cells: make(map[name]*cell)}
}

// Open implements [backend.Backend].
func (b *Backend) Open(_ context.Context, cfg backend.Config) (backend.Session, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &session{store: b, cfg: cfg, claims: make(map[uint64]*claim), expires: time.Now().Add(cfg.TTL)}
	s.timer = time.AfterFunc(cfg.TTL, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		_ = s.check()
	})
	return s, nil
}

// Close does nothing: the store outlives its clients.
func (b *Backend) Close() error { return nil }

type name struct{ namespace, key string }

type claim struct {
	backend.Ref
	session *session
	granted bool
	edits   int           // how often its value has been set
	settled chan struct{} // closed when it is granted or removed
}

type queue struct {
	entries  []backend.Entry
	claims   []*claim // in step with entries
	granted  int
	watchers map[*func()]struct{}
}

func (b *Backend) queue(n name) *queue {
	if b.queues[n] == nil {
		b.queues[n] = &queue{}
	}
	return b.queues[n]
}

// changed applies the grant rule, and drops a queue that nobody uses.
func (b *Backend) changed(n name, q *queue) {
	for granted := backend.Granted(q.entries); q.granted < granted; q.granted++ {
		c := q.claims[q.granted]
		c.granted = true
		close(c.settled)
	}
	for changed := range q.watchers {
		(*changed)()
	}
	if len(q.claims) == 0 && len(q.watchers) == 0 {
		delete(b.queues, n)
	}
}

func (b *Backend) remove(c *claim) {
	n := c.session.name(c.Key)
	q := b.queues[n]
	i := slices.Index(q.claims, c)
	q.claims, q.entries = slices.Delete(q.claims, i, i+1), slices.Delete(q.entries, i, i+1)
	delete(c.session.claims, c.ID)
	if c.granted {
		q.granted--
	} else {
		close(c.settled)
	}
	b.changed(n, q)
}
