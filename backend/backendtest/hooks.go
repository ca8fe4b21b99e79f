package backendtest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// An op names a method of the backend interface.
type op string

const (
	opOpen     op = "Open"
	opClose    op = "Close"
	opRenew    op = "Renew"
	opEnqueue  op = "Enqueue"
	opWait     op = "Wait"
	opRemove   op = "Remove"
	opEvict    op = "Evict"
	opQueue    op = "Queue"
	opWatch    op = "Watch"
	opKeys     op = "Keys"
	opDescribe op = "Describe"
	opLoad     op = "Load"
	opSwap     op = "Swap"
	opSpend    op = "Spend"
	opStamp    op = "Stamp"
	opSetValue op = "SetValue"
	opRevoke   op = "Revoke"
)

// A request makes one call to the backend.
type request func(context.Context) error

// A hook stands in for a call. It may make the request at any time, even after
// it has returned, but returns nil only if the request did.
type hook func(ctx context.Context, o op, send request) error

// A renewal is a successful call of Renew.
type renewal struct {
	sent time.Time
	ttl  time.Duration
}

// hooks records and intercepts the calls of one client.
type hooks struct {
	grantTTL  time.Duration // if set before Open, the store is asked for this TTL instead
	cellsOnly bool          // if set before Open, the session is no Spender

	mu       sync.Mutex // guards the fields below
	hook     hook
	started  map[op]int
	finished map[op]int
	renewal  renewal
}

// intercept passes all later calls through f, or through nothing if f is nil.
func (h *hooks) intercept(f hook) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hook = f
}

// always passes every call of one method through f.
func (h *hooks) always(target op, f func(context.Context, request) error) {
	h.intercept(func(ctx context.Context, o op, send request) error {
		if o == target {
			return f(ctx, send)
		}
		return send(ctx)
	})
}

// once passes the next call of one method through f, and closes the returned
// channel when f has returned.
func (h *hooks) once(target op, f func(context.Context, request) error) <-chan struct{} {
	var used atomic.Bool
	done := make(chan struct{})
	h.always(target, func(ctx context.Context, send request) error {
		if used.Swap(true) {
			return send(ctx)
		}
		defer close(done)
		return f(ctx, send)
	})
	return done
}

// stall holds back calls of one method until resume is called.
func (h *hooks) stall(target op) (resume func()) {
	stalled, resume := context.WithCancel(context.Background())
	h.always(target, func(ctx context.Context, send request) error {
		select {
		case <-stalled.Done():
			return send(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return resume
}

func failWith(err error) func(context.Context, request) error {
	return func(context.Context, request) error { return err }
}

func (h *hooks) begin(o op) hook {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started[o]++
	return h.hook
}

func (h *hooks) end(o op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished[o]++
}

// count returns how many calls of o have begun.
func (h *hooks) count(o op) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.started[o]
}

// completed returns how many calls of o have returned.
func (h *hooks) completed(o op) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.finished[o]
}

func (h *hooks) lastRenewal() renewal {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.renewal
}

// call makes a call through p's hook and then its simulated network.
func call[T any](ctx context.Context, p *path, o op, do func(context.Context) (T, error)) (T, error) {
	var result atomic.Pointer[T] // a late request sets it after call has returned
	send := func(ctx context.Context) error {
		return p.sim.carry(ctx, o, func(ctx context.Context) error {
			v, err := do(ctx)
			result.Store(&v)
			return err
		})
	}
	var err error
	if h := p.begin(o); h != nil {
		err = h(ctx, o, send)
	} else {
		err = send(ctx)
	}
	p.end(o)
	if err != nil {
		return *new(T), err
	}
	return *result.Load(), nil
}

func callVoid(ctx context.Context, p *path, o op, do request) error {
	return errOf(call(ctx, p, o, func(ctx context.Context) (struct{}, error) { return struct{}{}, do(ctx) }))
}

type hookedBackend struct {
	backend.Backend
	p *path
}

func (b hookedBackend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	if b.p.grantTTL != 0 {
		cfg.TTL = b.p.grantTTL
	}
	return call(ctx, b.p, opOpen, func(ctx context.Context) (backend.Session, error) {
		s, err := b.Backend.Open(ctx, cfg)
		var hooked backend.Session = hookedSession{s, b.p}
		if spender, ok := backend.As[backend.Spender](s); ok && !b.p.cellsOnly {
			hooked = hookedSpender{hookedSession{s, b.p}, spender}
		}
		if editor, ok := backend.As[backend.Editor](s); ok {
			hooked = hookedEditor{hooked, b.p, editor}
		}
		return hooked, err
	})
}

// Close only counts: the backend is the suite's to close.
func (b hookedBackend) Close() error {
	b.p.begin(opClose)
	return nil
}

type hookedSession struct {
	backend.Session
	p *path
}

func (s hookedSession) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	sent := time.Now()
	r, err := call(ctx, s.p, opRenew, func(ctx context.Context) (backend.Renewal, error) {
		return s.Session.Renew(ctx, claims)
	})
	if err == nil {
		s.p.mu.Lock()
		s.p.renewal = renewal{sent, r.TTL}
		s.p.mu.Unlock()
	}
	return r, err
}

func (s hookedSession) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	type place struct {
		seq     int64
		granted bool
	}
	p, err := call(ctx, s.p, opEnqueue, func(ctx context.Context) (place, error) {
		seq, granted, err := s.Session.Enqueue(ctx, c)
		return place{seq, granted}, err
	})
	return p.seq, p.granted, err
}

func (s hookedSession) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	return call(ctx, s.p, opWait, func(ctx context.Context) (int64, error) { return s.Session.Wait(ctx, c) })
}

func (s hookedSession) Remove(ctx context.Context, r backend.Ref) error {
	return callVoid(ctx, s.p, opRemove, func(ctx context.Context) error { return s.Session.Remove(ctx, r) })
}

func (s hookedSession) Evict(ctx context.Context, key string, seq int64) error {
	return callVoid(ctx, s.p, opEvict, func(ctx context.Context) error { return s.Session.Evict(ctx, key, seq) })
}

func (s hookedSession) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	return call(ctx, s.p, opQueue, func(ctx context.Context) ([]backend.Entry, error) { return s.Session.Queue(ctx, key) })
}

// Watch lets changed through even a dropped path: it carries no news, and the
// read that follows it stalls.
func (s hookedSession) Watch(ctx context.Context, key string, changed func()) error {
	return callVoid(ctx, s.p, opWatch, func(ctx context.Context) error { return s.Session.Watch(ctx, key, changed) })
}

func (s hookedSession) Keys(ctx context.Context, prefix string) ([]string, error) {
	return call(ctx, s.p, opKeys, func(ctx context.Context) ([]string, error) { return s.Session.Keys(ctx, prefix) })
}

func (s hookedSession) Describe(ctx context.Context) (backend.Info, error) {
	return call(ctx, s.p, opDescribe, s.Session.Describe)
}

func (s hookedSession) Revoke(ctx context.Context) error {
	return callVoid(ctx, s.p, opRevoke, s.Session.Revoke)
}

func (s hookedSession) Load(ctx context.Context, name string) (backend.Cell, error) {
	return call(ctx, s.p, opLoad, func(ctx context.Context) (backend.Cell, error) { return s.Session.Load(ctx, name) })
}

func (s hookedSession) Swap(ctx context.Context, name, from, to string, keep time.Duration) error {
	return callVoid(ctx, s.p, opSwap, func(ctx context.Context) error { return s.Session.Swap(ctx, name, from, to, keep) })
}

type hookedSpender struct {
	hookedSession
	spender backend.Spender
}

func (s hookedSpender) Spend(ctx context.Context, steps []backend.Step) ([]backend.Outcome, error) {
	return call(ctx, s.p, opSpend, func(ctx context.Context) ([]backend.Outcome, error) { return s.spender.Spend(ctx, steps) })
}

// A hookedEditor wraps a hookedSession or a hookedSpender.
type hookedEditor struct {
	backend.Session
	p      *path
	editor backend.Editor
}

func (s hookedEditor) Unwrap() backend.Session { return s.Session }

func (s hookedEditor) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	return call(ctx, s.p, opStamp, func(ctx context.Context) (string, error) { return s.editor.Stamp(ctx, r) })
}

func (s hookedEditor) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	return callVoid(ctx, s.p, opSetValue, func(ctx context.Context) error { return s.editor.SetValue(ctx, c, stamp) })
}
