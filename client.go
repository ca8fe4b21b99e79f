package dsync

import (
	"context"
	"fmt"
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

// Shutdown fails all waiters with [ErrClosed] and ends the context of every
// lease. It then keeps renewing until all leases have been released or ctx
// ends. A lease still held at that point is left to expire, never freed under
// its holder, and Shutdown returns an error that matches ctx's.
//
// When Shutdown returns, no goroutine of the client remains, and the
// connections that [Open] made are closed. It may be called more than once.
func (c *Client) Shutdown(ctx context.Context) error {
	c.mu.Lock()
	c.refuse()
	c.failWaiters(func(key string) error { return keyError(ErrClosed, key, nil) })
	for _, cl := range c.claims {
		if cl.state == held {
			cl.lease.end(ErrClosed)
		}
	}
	for c.active > 0 && ctx.Err() == nil && c.life.Err() == nil {
		drained := c.drained.wait()
		c.mu.Unlock()
		select {
		case <-drained:
		case <-ctx.Done():
		case <-c.life.Done():
		}
		c.mu.Lock()
	}
	var err error
	if c.active > 0 && c.life.Err() == nil {
		err = fmt.Errorf("dsync: shutdown left %d claims to expire: %w", c.active, ctx.Err())
	}
	c.mu.Unlock()

	c.halted.Do(func() { c.halt(ctx) })
	return err
}

// Close is [Client.Shutdown] with one second to release the leases.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return c.Shutdown(ctx)
}

// halt stops every goroutine and lets go of the store.
func (c *Client) halt(ctx context.Context) {
	c.mu.Lock()
	c.refuse()
	for _, cl := range c.claims {
		if cl.state == held && cl.lease.ended != nil {
			ended := cl.lease.takeEnded()
			c.spawn(func() { ended(ErrClosed) })
		}
	}
	c.stop()
	s, unused := c.session, c.active == 0
	c.session = nil
	if c.alarm != nil {
		c.alarm.Stop()
	}
	c.mu.Unlock()

	if s != nil {
		if unused {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			_ = s.Revoke(ctx) // a courtesy: the session holds nothing, and will expire
			cancel()
		}
		s.Close()
	}
	if c.ownsBackend {
		_ = c.backend.Close() // nothing is buffered, so nothing can be lost
	}
	c.tasks.Wait()
}
