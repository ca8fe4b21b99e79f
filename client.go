package dsync

import (
	"context"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/seam"
)

// A Client is a process's connection to one namespace of a store. It keeps one
// session, renewed by one goroutine, however many leases it holds. It is safe
// for concurrent use, and a process needs only one.
type Client struct {
	clientConfig
	backend     backend.Backend
	ownsBackend bool

	closing context.Context // ends, under mu, when Shutdown begins
	life    context.Context // ends, under mu, when Shutdown stops waiting
	refuse  context.CancelFunc
	stop    context.CancelFunc
	tasks   sync.WaitGroup // every goroutine; each stops when life ends
	halted  sync.Once

	reopen   chan struct{} // tells the renewal loop that the session has ended
	patience patience
	enqueues slots
	removals slots

	// mu guards the fields below, and the changing fields of every session,
	// queue, waiter, claim and lease. It is never held while the store, the
	// logger or the caller's code runs.
	mu       sync.Mutex
	queues   map[string]*queue  // by key, for those with a waiter or a claim
	buckets  map[string]*bucket // by key, for those with a waiter for a slot
	claims   map[uint64]*claim  // by ID, all that may be in the store
	active   int                // claims not yet removed
	drained  signal             // active has fallen to 0
	lastID   uint64             // numbers waiters and claims in order of creation
	session  *session           // nil while there is none
	renewed  signal             // an attempt to renew has ended
	renewing time.Time          // when the running attempt began, or zero
	trouble  error              // why the last attempt failed, or nil
	swapTime time.Duration      // how long reserving slots has lately taken, at most
	swapped  time.Time          // when it last did
	alarm    *time.Timer        // fires at the earliest deadline
}

func newClient(b backend.Backend, cfg clientConfig) *Client {
	c := &Client{
		clientConfig: cfg,
		backend:      b,
		reopen:       make(chan struct{}, 1),
		enqueues:     make(slots, maxInFlight),
		removals:     make(slots, maxInFlight),
		queues:       make(map[string]*queue),
		buckets:      make(map[string]*bucket),
		claims:       make(map[uint64]*claim),
	}
	c.life, c.stop = context.WithCancel(context.Background())
	c.closing, c.refuse = context.WithCancel(context.Background())
	c.patience.parent = c.life
	if d, ok := b.(seam.Driver); ok {
		d.Drive(c.loseLeases)
	}
	return c
}

// spawn runs f on a goroutine that Shutdown waits for, unless it is too late
// for that. The caller holds c.mu.
func (c *Client) spawn(f func()) {
	if c.life.Err() == nil {
		c.tasks.Go(f)
	}
}
