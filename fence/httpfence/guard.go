package httpfence

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence"
	"github.com/dsync-go/dsync/internal/fencing"
)

// grace is how long an overtaken handler has to return before its connection is
// broken, since it may be blocked on a client that is paused.
const grace = time.Second

// A Guard is middleware that refuses stale tokens, and keeps an old request from
// running beside a newer one. When a greater token arrives, the guard ends the old
// request's context with [dsync.ErrStaleToken], and waits for its handler to return.
// Requests with the same token run side by side, as do those of readers.
//
// It keeps requests apart within one process. Handlers of several replicas must
// also fence their writes, with the request's [Token].
type Guard struct {
	fence    fence.Fence
	resource func(*http.Request) string

	mu     sync.Mutex                     // guards visits
	visits map[string]map[*visit]struct{} // by resource
}

// A visit is a request that is being served or waits to be.
type visit struct {
	pass
	overtake context.CancelCauseFunc
	left     chan struct{}
}

// NewGuard returns a Guard that keeps its fences in f, which should last as long
// as the data does. resource names what a request touches.
func NewGuard(f fence.Fence, resource func(*http.Request) string) *Guard {
	return &Guard{fence: f, resource: resource, visits: make(map[string]map[*visit]struct{})}
}

// Wrap returns next behind the guard. A request gets status 428 if it has no token,
// 400 if that is malformed, 412 if it is stale, and 503 if the fence cannot be
// reached. A token does not prove who sent it, so authenticate first. Otherwise anyone
// can send a huge token and lock out all real holders.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := g.serve(w, r, next); {
		case err == nil:
		case errors.Is(err, errNoToken):
			http.Error(w, err.Error(), http.StatusPreconditionRequired)
		case errors.Is(err, dsync.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, dsync.ErrStaleToken):
			w.Header().Set(staleHeader, "true")
			http.Error(w, dsync.ErrStaleToken.Error(), http.StatusPreconditionFailed)
		default:
			http.Error(w, "dsync: the fence cannot be reached", http.StatusServiceUnavailable)
		}
	})
}

var errNoToken = errors.New("dsync: send a token in the header " + tokenHeader)

func readPass(r *http.Request) (pass, error) {
	for _, header := range []string{tokenHeader, readTokenHeader} {
		if text := r.Header.Get(header); text != "" {
			t, err := dsync.ParseToken(text)
			return pass{t, header}, err
		}
	}
	return pass{}, errNoToken
}

// serve returns an error only if it has not called next.
func (g *Guard) serve(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	p, err := readPass(r)
	if err != nil {
		return err
	}
	resource := g.resource(r)
	if err := fencing.Validate(resource, p.token); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), passKey{}, p))
	defer cancel(nil)
	v := &visit{pass: p, overtake: cancel, left: make(chan struct{})}

	// Arriving comes first, so that a request which has passed the fence is
	// always there for a newer one to find.
	older, err := g.arrive(resource, v)
	if err != nil {
		return err
	}
	defer g.leave(resource, v)
	admit := g.fence.Raise
	if p.header == readTokenHeader {
		admit = g.fence.Check
	}
	if err := admit(ctx, resource, p.token); err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	for _, other := range older {
		select {
		case <-other.left:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	defer unblock(ctx, w)()
	next.ServeHTTP(w, r.WithContext(ctx))
	return nil
}

// arrive records v, and overtakes and returns the visits that it must wait for.
func (g *Guard) arrive(resource string, v *visit) (older []*visit, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for other := range g.visits[resource] {
		if other.token == v.token || other.header == readTokenHeader && v.header == readTokenHeader {
			continue
		}
		if err := fencing.Admit(resource, v.token, other.token); err != nil {
			return nil, err
		}
		older = append(older, other)
	}
	for _, other := range older {
		other.overtake(fencing.Admit(resource, other.token, v.token))
	}
	if g.visits[resource] == nil {
		g.visits[resource] = make(map[*visit]struct{})
	}
	g.visits[resource][v] = struct{}{}
	return older, nil
}

func (g *Guard) leave(resource string, v *visit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(v.left)
	if delete(g.visits[resource], v); len(g.visits[resource]) == 0 {
		delete(g.visits, resource)
	}
}

// unblock fails the reads and writes of a handler that outstays its grace. The
// handler must be followed by a call of finish.
func unblock(ctx context.Context, w http.ResponseWriter) (finish func()) {
	returned, broken := make(chan struct{}), make(chan bool, 1)
	stop := context.AfterFunc(ctx, func() {
		defer close(broken)
		if !errors.Is(context.Cause(ctx), dsync.ErrStaleToken) {
			return
		}
		select {
		case <-returned:
		case <-time.After(grace):
			conn := http.NewResponseController(w)
			broken <- errors.Join(conn.SetReadDeadline(time.Now()), conn.SetWriteDeadline(time.Now())) == nil
		}
	})
	return func() {
		if close(returned); !stop() && <-broken {
			panic(http.ErrAbortHandler) // the connection must not serve another request
		}
	}
}
