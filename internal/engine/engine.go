// Package engine holds all of dsync's policy for locks: sessions and their
// renewal, the local queue of each key, claims, leases, clean-up and timing.
// Package dsync gives it a public face, and a backend translates its requests.
//
// Start with state.go, which has the life of a claim. Then read acquire.go and
// lease.go, which are what a caller runs, and timing.go.
//
// One mutex guards the whole engine. Exported functions take it themselves.
// Unexported methods need it held, unless their comment says otherwise. It is
// never held while the store or the caller's code runs, and the caller's code
// includes hooks, the logger and the methods of the caller's contexts.
package engine

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// Config holds a client's options, which the caller has checked.
type Config struct {
	TTL       time.Duration
	Handoff   time.Duration
	Namespace string
	Owner     string
	Log       *zap.Logger
	Hook      Hook
	OnLost    func(*Lease, error) // may be nil

	// NewLease returns an empty lease with its Handle set. The engine's lease
	// can so be a field of the public one, and both cost one allocation.
	NewLease func() *Lease
}

// An Engine is the state of one client.
type Engine struct {
	Config
	backend     backend.Backend
	ownsBackend bool

	closing      context.Context // ends, under mu, when Shutdown begins
	life         context.Context // ends, under mu, when Shutdown stops waiting for leases
	farewell     context.Context // ends when any call of Shutdown runs out of time
	beginClosing context.CancelFunc
	endFarewell  context.CancelFunc
	endLife      context.CancelFunc
	tasks        sync.WaitGroup // the engine's own goroutines, which stop when life ends
	callbacks    callbacks
	drains       []func(context.Context) // see OnShutdown
	disconnected chan struct{}           // closed when Shutdown has finished

	// These are set once, under mu, when life ends.
	left    int    // claims that are left to expire
	leftKey string // the key of one of them
	stopErr error  // why Shutdown stopped waiting for them

	link     link
	inline   sharedTimeout
	answer   sharedTimeout
	reopen   chan struct{} // tells the renewal loop that the session has ended
	removals tasks.Limit

	// mu guards the fields below, and the changing fields of every session,
	// queue, waiter, claim and lease.
	mu       sync.Mutex
	queues   map[string]*queue // by key, for keys with a waiter or an active claim
	claims   map[uint64]*claim // by ID, all that may be in the store
	active   int               // claims that are neither watched nor removed
	drained  tasks.Signal      // active has fallen to 0
	lastID   uint64            // numbers waiters and claims in order of creation
	answered time.Time         // when an Enqueue or a Wait was last answered
	session  *Session          // nil while there is none
	renewed  tasks.Signal      // an attempt to renew has ended
	renewErr error             // why the last attempt failed, or nil
	alarm    *time.Timer       // fires at the earliest deadline of a claim
	enqueues throttle
	inlines  inlineCalls
	history  history

	roster      Roster    // every waiter and lease
	lastRenewal time.Time // when the last successful renewal of any session was sent
}

func newEngine(b backend.Backend, cfg Config) *Engine {
	e := &Engine{
		Config:       cfg,
		backend:      b,
		reopen:       make(chan struct{}, 1),
		disconnected: make(chan struct{}),
		enqueues:     throttle{window: maxEnqueues},
		inlines:      inlineCalls{calls: make(map[*waiter]inlineCall)},
		history:      history{seed: maphash.MakeSeed()},
		removals:     make(tasks.Limit, maxRemovals),
		queues:       make(map[string]*queue),
		claims:       make(map[uint64]*claim),
	}
	e.life, e.endLife = context.WithCancel(context.Background())
	e.closing, e.beginClosing = context.WithCancel(context.Background())
	e.farewell, e.endFarewell = context.WithCancel(context.Background())
	return e
}

// Start returns an engine that opens its session in the background. It will
// not close b.
func Start(b backend.Backend, cfg Config) *Engine {
	e := newEngine(b, cfg)
	e.tasks.Go(e.keepSession)
	return e
}

// Connect returns an engine whose session is open. It closes b if that fails,
// and otherwise at Shutdown.
func Connect(ctx context.Context, b backend.Backend, cfg Config) (*Engine, error) {
	e := newEngine(b, cfg)
	e.ownsBackend = true
	if err := e.renew(ctx); err != nil {
		_ = e.Shutdown(ctx) // it has no claim to leave behind
		return nil, err
	}
	e.tasks.Go(e.keepSession)
	return e, nil
}

// Closing returns a context that ends when Shutdown begins.
func (e *Engine) Closing() context.Context { return e.closing }

// Life returns a context that ends when Shutdown stops waiting for leases.
func (e *Engine) Life() context.Context { return e.life }

// Sleep waits for d, and reports false if ctx ends or Shutdown begins first.
func (e *Engine) Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-e.closing.Done():
	}
	return false
}

// Go runs f on a goroutine that Shutdown waits for, and reports whether it was
// in time to do so. f must return soon after Life ends, and must not run the
// caller's code.
func (e *Engine) Go(f func()) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.spawn(f)
}

func (e *Engine) spawn(f func()) bool {
	if e.life.Err() != nil {
		return false
	}
	e.tasks.Go(f)
	return true
}

// await unlocks the mutex until s fires or ctx ends. ctx must not be the caller's.
func (e *Engine) await(ctx context.Context, s *tasks.Signal) {
	fired := s.Wait()
	e.mu.Unlock()
	defer e.mu.Lock()
	select {
	case <-fired:
	case <-ctx.Done():
	}
}
