package sim

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/memory"
)

func TestDeadlineStoreIsABackend(t *testing.T) {
	if testing.Short() {
		t.Skip("it tests the simulation, and not dsync")
	}
	store := deadlines{memory.New()}
	backendtest.Run(t, backendtest.Store{
		Connect:   func(*testing.T, backendtest.Network) backend.Backend { return store },
		FakeClock: true,
	})
}

// deadlines is a store with no sessions, as Redis is: each claim has its own
// deadline, and Renew extends only the claims that it is asked about. It gives
// each claim a session of its own in the store inside.
type deadlines struct{ backend.Backend }

func (d deadlines) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	forGood := cfg
	forGood.TTL = century
	base, err := d.Backend.Open(ctx, forGood)
	return &deadlineSession{Session: base, store: d.Backend, cfg: cfg, claims: make(map[uint64]backend.Session)}, err
}

type deadlineSession struct {
	backend.Session // serves what belongs to no claim
	store           backend.Backend
	cfg             backend.Config

	mu     sync.Mutex // guards claims, and makes each request one step
	claims map[uint64]backend.Session
}

// extend moves a claim's deadline, and returns the claim if it is in its queue.
func (s *deadlineSession) extend(ctx context.Context, id uint64) []backend.Ref {
	own := s.claims[id]
	if own == nil {
		return nil
	}
	renewal, _ := own.Renew(ctx, nil) // an expired session lists nothing
	return renewal.Live
}

func (s *deadlineSession) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	renewal := backend.Renewal{TTL: s.cfg.TTL}
	for _, r := range claims {
		renewal.Live = append(renewal.Live, s.extend(ctx, r.ID)...)
	}
	return renewal, nil
}

func (s *deadlineSession) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.extend(ctx, c.ID)) == 0 {
		own, err := s.store.Open(ctx, s.cfg)
		if err != nil {
			return 0, false, err
		}
		s.claims[c.ID] = own
	}
	return s.claims[c.ID].Enqueue(ctx, c)
}

// own returns a claim's session, or nil.
func (s *deadlineSession) own(id uint64) backend.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claims[id]
}

func (s *deadlineSession) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	own, ok := s.own(r.ID).(backend.Editor)
	if !ok {
		return "", backend.ErrGone
	}
	stamp, err := own.Stamp(ctx, r)
	return stamp, goneIfExpired(err)
}

func (s *deadlineSession) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	own, ok := s.own(c.ID).(backend.Editor)
	if !ok {
		return backend.ErrGone
	}
	return goneIfExpired(own.SetValue(ctx, c, stamp))
}

func (s *deadlineSession) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	own := s.own(c.ID)
	if own == nil {
		return 0, backend.ErrGone
	}
	seq, err := own.Wait(ctx, c)
	return seq, goneIfExpired(err)
}

func (s *deadlineSession) Remove(ctx context.Context, r backend.Ref) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.claims[r.ID]
	if own == nil {
		return backend.ErrGone
	}
	delete(s.claims, r.ID)
	return errors.Join(goneIfExpired(own.Remove(ctx, r)), own.Revoke(ctx))
}

func (s *deadlineSession) Revoke(context.Context) error { return nil }

func goneIfExpired(err error) error {
	if errors.Is(err, backend.ErrExpired) {
		return backend.ErrGone
	}
	return err
}
