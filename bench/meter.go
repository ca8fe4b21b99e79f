package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// The kinds of call that a meter tells apart.
const (
	renewal = iota
	reading
	otherCall
	callKinds
)

var errCrashed = errors.New("the worker has crashed")

// A meter is a backend that counts its calls, and can stop making them as if its process had died.
type meter struct {
	backend.Backend
	calls   [callKinds]atomic.Int64
	crashed atomic.Bool
}

// crashAfterRenewal returns once the store has as long as possible to wait for the worker.
func (m *meter) crashAfterRenewal() {
	for renewals := m.calls[renewal].Load(); m.calls[renewal].Load() == renewals; {
		time.Sleep(time.Millisecond)
	}
	m.crashed.Store(true)
}

func (m *meter) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := m.Backend.Open(ctx, cfg)
	editor, _ := backend.As[backend.Editor](s)
	return metered{s, editor, m}, err
}

type metered struct {
	backend.Session
	editor backend.Editor
	meter  *meter
}

func call[T any](m metered, kind int, request func() (T, error)) (zero T, _ error) {
	if m.meter.crashed.Load() {
		return zero, errCrashed
	}
	m.meter.calls[kind].Add(1)
	return request()
}

func (m metered) do(request func() error) error {
	return errOf(call(m, otherCall, func() (struct{}, error) { return struct{}{}, request() }))
}

func (m metered) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	return call(m, renewal, func() (backend.Renewal, error) { return m.Session.Renew(ctx, claims) })
}

func (m metered) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	return call(m, reading, func() ([]backend.Entry, error) { return m.Session.Queue(ctx, key) })
}

func (m metered) Enqueue(ctx context.Context, c backend.Claim) (seq int64, granted bool, err error) {
	err = m.do(func() error {
		seq, granted, err = m.Session.Enqueue(ctx, c)
		return err
	})
	return seq, granted, err
}

func (m metered) Remove(ctx context.Context, r backend.Ref) error {
	return m.do(func() error { return m.Session.Remove(ctx, r) })
}

func (m metered) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	return call(m, otherCall, func() (string, error) { return m.editor.Stamp(ctx, r) })
}

func (m metered) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	return m.do(func() error { return m.editor.SetValue(ctx, c, stamp) })
}
