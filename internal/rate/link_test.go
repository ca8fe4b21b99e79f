package rate_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/internal/tasks"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

// A kind says what a store can do for a rate.
type kind string

const (
	spends  kind = "a store that spends"
	clocked kind = "cells with a clock"
	plain   kind = "cells with no clock"
)

// A world is one store on the fake clock.
type world struct {
	*testing.T
	kind     kind
	store    *memory.Backend
	ctx      context.Context
	requests atomic.Int64 // about rates, by all clients
}

// on runs f once for each kind of store, or for all kinds if none is named.
func on(t *testing.T, f func(*world), kinds ...kind) {
	if kinds == nil {
		kinds = []kind{spends, clocked, plain}
	}
	for _, k := range kinds {
		t.Run(string(k), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { f(&world{T: t, kind: k, store: memory.New(), ctx: t.Context()}) })
		})
	}
}

// A client has a link of its own to the world's store.
type client struct {
	*dsync.Client
	*world
	trip time.Duration
	skew time.Duration // how far its clock is ahead, where the store has none

	// These requests for a rate's cells take this much longer on their way out.
	rateLoad, noteLoad, noteSwap time.Duration

	readOnly bool // its swaps fail

	mu    sync.Mutex // guards fault
	fault func(context.Context) error
}

func (w *world) client(trip time.Duration) *client {
	c := &client{world: w, trip: trip}
	var err error
	c.Client, err = dsync.NewClient(link{w.store, c}, dsync.WithLogger(zap.NewNop()))
	w.is(err, nil)
	w.Cleanup(func() { c.Close() })
	w.is(c.Ping(w.ctx), nil)
	return c
}

func (c *client) limiter(key string, r dsync.Rate, opts ...dsync.Option) *dsync.Limiter {
	return dsync.NewLimiter(c.Client, key, r, opts...)
}

// nextWrite passes the reply to the client's next Spend, or Swap of a rate's cell,
// through fault.
func (c *client) nextWrite(fault func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = fault
}

func (c *client) wrote(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	c.mu.Lock()
	fault := c.fault
	c.fault = nil
	c.mu.Unlock()
	if fault == nil {
		return nil
	}
	return fault(ctx)
}

var errLost = errors.New("the reply was lost")

func lose(context.Context) error { return errLost }

func delay(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		tasks.Sleep(ctx, d)
		return ctx.Err()
	}
}

// travel sleeps for d, and reports whether ctx is still open. It sets no timer that is
// already due: two of those at once crash the race detector on the fake clock.
func travel(ctx context.Context, d time.Duration) bool {
	return ctx.Err() == nil && (d == 0 || tasks.Sleep(ctx, d))
}

// carry makes a request halfway through the client's round trip.
func carry[T any](ctx context.Context, c *client, request func() (T, error)) (result T, err error) {
	if !travel(ctx, c.trip/2) {
		return result, ctx.Err()
	}
	if result, err = request(); !travel(ctx, c.trip/2) {
		return result, ctx.Err()
	}
	return result, err
}

type link struct {
	backend.Backend
	c *client
}

func (l link) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := l.Backend.Open(ctx, cfg)
	if l.c.kind == spends {
		return spender{session{s, l.c}}, err
	}
	return session{s, l.c}, err
}

type session struct {
	backend.Session
	c *client
}

func (s session) Enqueue(ctx context.Context, c backend.Claim) (seq int64, granted bool, err error) {
	seq, err = carry(ctx, s.c, func() (seq int64, err error) {
		seq, granted, err = s.Session.Enqueue(ctx, c)
		return seq, err
	})
	return seq, granted, err
}

func (s session) Remove(ctx context.Context, r backend.Ref) error {
	return errOf(carry(ctx, s.c, func() (bool, error) { return true, s.Session.Remove(ctx, r) }))
}

func (s session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	return carry(ctx, s.c, func() ([]backend.Entry, error) { return s.Session.Queue(ctx, key) })
}

func (s session) Load(ctx context.Context, name string) (backend.Cell, error) {
	s.c.requests.Add(1)
	if strings.HasPrefix(name, backend.NoteCell) {
		travel(ctx, s.c.noteLoad)
	} else {
		travel(ctx, s.c.rateLoad)
	}
	cell, err := carry(ctx, s.c, func() (backend.Cell, error) { return s.Session.Load(ctx, name) })
	if s.c.kind == plain {
		cell = backend.Cell{Value: shift(cell.Value, -s.c.skew)}
	}
	return cell, err
}

func (s session) Swap(ctx context.Context, name, from, to string, keep time.Duration) error {
	s.c.requests.Add(1)
	if s.c.readOnly {
		return errors.New("the store is read-only")
	}
	if strings.HasPrefix(name, backend.NoteCell) {
		travel(ctx, s.c.noteSwap)
	}
	err := errOf(carry(ctx, s.c, func() (bool, error) {
		return true, s.Session.Swap(ctx, name, shift(from, s.c.skew), shift(to, s.c.skew), keep)
	}))
	if strings.HasPrefix(name, backend.RateCell) {
		return s.c.wrote(ctx, err)
	}
	return err
}

// shift moves the moments in a cell's value. A bubble has only one clock, so this
// is how a client comes to have another.
func shift(value string, d time.Duration) string {
	move := func(moment *int64) {
		if *moment != 0 {
			*moment += int64(d)
		}
	}
	if b := backend.ParseNote(value); b != (backend.Bucket{}) {
		move(&b.Full)
		move(&b.Written)
		move(&b.Paused)
		_, value = b.Cells()
	} else if b, _ := backend.ParseBucket("", value, ""); b.Full != 0 {
		move(&b.Full)
		value, _ = b.Cells()
	}
	return value
}

type spender struct{ session }

func (s spender) Spend(ctx context.Context, steps []backend.Step) ([]backend.Outcome, error) {
	s.c.requests.Add(1)
	inner, _ := backend.As[backend.Spender](s.Session)
	outcomes, err := carry(ctx, s.c, func() ([]backend.Outcome, error) { return inner.Spend(ctx, steps) })
	return outcomes, s.c.wrote(ctx, err)
}

func errOf[T any](_ T, err error) error { return err }

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got error %v, want %v", err, want)
	}
}

// refused checks that err is a RateError for key, and returns its RetryAfter.
func (w *world) refused(err error, key string) time.Duration {
	w.Helper()
	limit, ok := errors.AsType[*dsync.RateError](err)
	if !ok || limit.Key != key {
		w.Fatalf("got error %v, want a RateError for %q", err, key)
	}
	return limit.RetryAfter
}

func (w *world) remains(l *dsync.Limiter, want int) {
	w.Helper()
	status, err := l.Status(w.ctx)
	if w.is(err, nil); status.Remaining != want {
		w.Fatalf("the status is %+v, want %d remaining", status, want)
	}
}

// between checks that d is from least to most.
func (w *world) between(what string, d, least, most time.Duration) {
	w.Helper()
	if d < least || d > most {
		w.Fatalf("%s is %v, want %v to %v", what, d, least, most)
	}
}

// An ending is when a call returned, and what.
type ending struct {
	at  time.Time
	err error
}

// startLater makes a call in the background.
func startLater(call func() error) <-chan ending {
	ended := make(chan ending, 1)
	go func() {
		err := call()
		ended <- ending{time.Now(), err}
	}()
	return ended
}

// start is startLater, but returns only when the call is blocked or has ended.
func start(call func() error) <-chan ending {
	defer synctest.Wait()
	return startLater(call)
}

// admitted waits for a call, and returns how long after began it succeeded.
func (w *world) admitted(call <-chan ending, began time.Time) time.Duration {
	w.Helper()
	e := <-call
	w.is(e.err, nil)
	return e.at.Sub(began)
}

// dropNote leaves the rate of the key "k" as the first release writes it.
func (w *world) dropNote() {
	const key = "k"
	synctest.Wait() // a call can return before its round has written the note
	s, err := w.store.Open(w.ctx, backend.Config{Namespace: "dsync", TTL: time.Minute})
	w.is(err, nil)
	defer s.Close()
	note, err := s.Load(w.ctx, backend.NoteCell+key)
	w.is(err, nil)
	w.is(s.Swap(w.ctx, backend.NoteCell+key, note.Value, "none", time.Hour), nil)
}
