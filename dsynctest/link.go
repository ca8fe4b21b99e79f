package dsynctest

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/dsync-go/dsync/backend"
)

var errDown = errors.New("the test's store is down")

// A link is one client's backend.
type link struct{ store *Store }

func (l link) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	return ifUp(ctx, l.store, func(ctx context.Context) (backend.Session, error) {
		s, err := l.store.memory.Open(ctx, cfg)
		return &session{Session: s, store: l.store}, err
	})
}

func (link) Close() error { return nil }

// ifUp makes a request, which an outage prevents or interrupts.
func ifUp[T any](ctx context.Context, s *Store, request func(context.Context) (T, error)) (T, error) {
	s.mu.Lock()
	uptime := s.uptime
	s.mu.Unlock()
	if uptime.Err() != nil {
		return *new(T), errDown
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(uptime, cancel)()
	result, err := request(ctx)
	if err != nil && uptime.Err() != nil {
		err = errDown
	}
	return result, err
}

type session struct {
	backend.Session
	store *Store
	gone  func(backend.Ref)
}

// NotifyGone implements [backend.Notifier].
func (s *session) NotifyGone(gone func(backend.Ref)) { s.gone = gone }

// hold records a grant, for [Store.Lose] to find.
func (s *session) hold(r backend.Ref, seq int64) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	r.Seq = seq
	s.store.granted[r] = s
}

// Close is called when the session has expired or its client has shut down.
func (s *session) Close() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	maps.DeleteFunc(s.store.granted, func(_ backend.Ref, holder *session) bool { return holder == s })
}

func (s *session) do(ctx context.Context, request func(context.Context) error) error {
	_, err := ifUp(ctx, s.store, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	return ifUp(ctx, s.store, func(ctx context.Context) (backend.Renewal, error) { return s.Session.Renew(ctx, claims) })
}

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (seq int64, granted bool, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		seq, granted, err = s.Session.Enqueue(ctx, c)
		return err
	})
	if granted {
		s.hold(c.Ref, seq)
	}
	return seq, granted, err
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	seq, err := ifUp(ctx, s.store, func(ctx context.Context) (int64, error) { return s.Session.Wait(ctx, c) })
	if err == nil {
		s.hold(c.Ref, seq)
	}
	return seq, err
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	s.store.mu.Lock()
	delete(s.store.granted, r)
	s.store.mu.Unlock()
	return s.do(ctx, func(ctx context.Context) error { return s.Session.Remove(ctx, r) })
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	return s.do(ctx, func(ctx context.Context) error { return s.Session.Evict(ctx, key, seq) })
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	return ifUp(ctx, s.store, func(ctx context.Context) ([]backend.Entry, error) { return s.Session.Queue(ctx, key) })
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	return ifUp(ctx, s.store, func(ctx context.Context) ([]string, error) { return s.Session.Keys(ctx, prefix) })
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	return ifUp(ctx, s.store, s.Session.Describe)
}

func (s *session) Load(ctx context.Context, name string) (backend.Cell, error) {
	return ifUp(ctx, s.store, func(ctx context.Context) (backend.Cell, error) { return s.Session.Load(ctx, name) })
}

// Spend implements [backend.Spender].
func (s *session) Spend(ctx context.Context, steps []backend.Step) ([]backend.Outcome, error) {
	spender, _ := backend.As[backend.Spender](s.Session) // the memory store is one
	return ifUp(ctx, s.store, func(ctx context.Context) ([]backend.Outcome, error) { return spender.Spend(ctx, steps) })
}

func (s *session) Swap(ctx context.Context, name, from, to string, keep time.Duration) error {
	return s.do(ctx, func(ctx context.Context) error { return s.Session.Swap(ctx, name, from, to, keep) })
}

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	return ifUp(ctx, s.store, func(ctx context.Context) (string, error) { return s.editor().Stamp(ctx, r) })
}

// SetValue implements [backend.Editor].
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	return s.do(ctx, func(ctx context.Context) error { return s.editor().SetValue(ctx, c, stamp) })
}

func (s *session) editor() backend.Editor {
	editor, _ := backend.As[backend.Editor](s.Session) // the memory store is one
	return editor
}
