package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// Open implements [backend.Backend].
func (l *link) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	cfg.TTL = l.w.ttl
	inner, err := send(ctx, l, "", "Open", func() (backend.Session, error) { return l.w.server.store.Open(background, cfg) })
	if err != nil {
		return nil, err
	}
	s := &session{link: l, inner: inner}
	if l.w.hidden {
		return opaque{s}, nil
	}
	if l.w.spends() {
		return spender{transparent{opaque{s}}, s}, nil
	}
	return transparent{opaque{s}}, nil
}

func (l *link) Close() error {
	l.w.fail(shuttingDown, l.w.now(), l.client, "", "%s closed a backend that it was given", l.client)
	return nil
}

// opaque hides a session's optional interfaces, and transparent offers them.
type (
	opaque      struct{ backend.Session }
	transparent struct{ opaque }
)

func (t transparent) Unwrap() backend.Session { return t.Session }

var background = context.Background()

// A session is a store's session as seen over a link. Like a network it copies
// keys, so that only the client can keep the caller's copy alive.
type session struct {
	*link
	inner  backend.Session
	gone   atomic.Pointer[func(backend.Ref)]
	closed atomic.Bool
}

// exec is send for a request whose only result is an error.
func (s *session) exec(ctx context.Context, key, what string, serve func() error) error {
	_, err := send(ctx, s.link, key, what, func() (struct{}, error) { return struct{}{}, serve() })
	return err
}

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	s.w.locked(func() { s.unanswered = min(s.unanswered, s.w.now()) })
	claims = slices.Clone(claims)
	return send(ctx, s.link, "", "Renew", func() (backend.Renewal, error) {
		renewal, err := s.inner.Renew(background, claims)
		if len(claims) > 0 || err != nil {
			s.client.note("", "  store: Renew keeps %d of %d claims: %v", len(renewal.Live), len(claims), err)
		}
		return renewal, err
	})
}

func (s *session) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	type answer struct {
		seq     int64
		granted bool
	}
	c.Key = strings.Clone(c.Key)
	a, err := send(ctx, s.link, c.Key, "Enqueue", func() (answer, error) {
		seq, granted, err := s.inner.Enqueue(background, c)
		s.client.note(c.Key, "  store: Enqueue of claim %d: seq %d, granted %t, %v", c.ID, seq, granted, err)
		if err == nil {
			s.w.server.enqueued(s, backend.Ref{Key: c.Key, ID: c.ID, Seq: seq}, c.Value)
		}
		return answer{seq, granted}, err
	})
	if err == nil || errors.Is(err, backend.ErrBusy) {
		s.w.locked(func() { s.enqueueAnswers[c.Key] = append(s.enqueueAnswers[c.Key], s.w.now()) })
	}
	return a.seq, a.granted, err
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	c.Key = strings.Clone(c.Key)
	if err := s.stream(ctx, c.Key, "Wait"); err != nil {
		return 0, err
	}
	seq, err := s.inner.Wait(ctx, c)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	s.client.note(c.Key, "  store: Wait of claim %d: seq %d, %v", c.ID, seq, err)
	if err := s.stream(ctx, c.Key, "the reply to Wait"); err != nil {
		return 0, err
	}
	s.answered()
	return seq, err
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	r.Key = strings.Clone(r.Key)
	return s.exec(ctx, r.Key, "Remove", func() error {
		err := s.inner.Remove(background, r)
		s.client.note(r.Key, "  store: Remove of claim %d: %v", r.ID, err)
		if err == nil {
			s.w.server.removed(r.Seq)
		}
		return err
	})
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	key = strings.Clone(key)
	return s.exec(ctx, key, "Evict", func() error {
		err := s.inner.Evict(background, key, seq)
		s.client.note(key, "  store: Evict of seq %d: %v", seq, err)
		if err == nil {
			s.w.server.evicted(seq)
		}
		return err
	})
}

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	r.Key = strings.Clone(r.Key)
	return send(ctx, s.link, r.Key, "Stamp", func() (string, error) { return s.inner.(backend.Editor).Stamp(background, r) })
}

// SetValue implements [backend.Editor]. Few leases last until a fault's late request
// lands, so a copy of some requests also arrives during the next few.
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	c.Key = strings.Clone(c.Key)
	serve := func() error {
		err := s.inner.(backend.Editor).SetValue(background, c, stamp)
		s.client.note(c.Key, "  store: SetValue of claim %d to %.200s: %v", c.ID, c.Value, err)
		if err == nil {
			s.w.server.edited(c.Seq, c.Value)
		}
		return err
	}
	if s.dice.oneIn(4) {
		time.AfterFunc(s.rtt+s.dice.upTo(6*s.rtt+ms), func() { _ = serve() })
	}
	return s.exec(ctx, c.Key, "SetValue", serve)
}

// NotifyGone implements [backend.Notifier].
func (s *session) NotifyGone(gone func(backend.Ref)) { s.gone.Store(&gone) }

// notify tells the client of an eviction, unless the message is lost.
func (s *session) notify(r backend.Ref) {
	time.AfterFunc(s.oneWay(), func() {
		if gone := s.gone.Load(); gone != nil && !s.closed.Load() && s.faultNow().kind == none {
			(*gone)(r)
		}
	})
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	key = strings.Clone(key)
	return send(ctx, s.link, key, "Queue", func() ([]backend.Entry, error) { return s.inner.Queue(background, key) })
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	key = strings.Clone(key)
	if err := s.stream(ctx, key, "Watch"); err != nil {
		return err
	}
	return s.inner.Watch(ctx, key, func() {
		time.AfterFunc(s.oneWay(), func() {
			if ctx.Err() == nil && s.faultNow().kind == none {
				changed()
			}
		})
	})
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	return send(ctx, s.link, "", "Keys", func() ([]string, error) { return s.inner.Keys(background, prefix) })
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	return send(ctx, s.link, "", "Describe", func() (backend.Info, error) { return s.inner.Describe(background) })
}

func (s *session) Revoke(ctx context.Context) error {
	return s.exec(ctx, "", "Revoke", func() error {
		s.client.note("", "  store: Revoke")
		return s.inner.Revoke(background)
	})
}

func (s *session) Close() {
	s.closed.Store(true)
	s.inner.Close()
}

// keyOfCell returns the key in a cell's name, which is <kind>:<key>.
func keyOfCell(name string) string {
	_, key, _ := strings.Cut(name, ":")
	return key
}

// Load is where clocks are skewed. All goroutines share the fake clock, so a
// client with a wrong clock is given its own time as if it were the store's. For
// rates, see cellShift.
func (s *session) Load(ctx context.Context, name string) (backend.Cell, error) {
	cell, err := send(ctx, s.link, keyOfCell(name), "Load", func() (backend.Cell, error) { return s.inner.Load(background, name) })
	if isRateCell(name) {
		cell.Value = shiftCell(cell.Value, -s.cellShift())
	}
	switch {
	case !s.w.clockless:
		cell.Now = cell.Now.Add(s.w.offset)
	case s.skew == 0, isRateCell(name):
		cell.Now = time.Time{}
	default:
		cell.Now = time.Now().Add(s.skew)
	}
	return cell, err
}

func (s *session) Swap(ctx context.Context, name, from, to string, keep time.Duration) error {
	if isRateCell(name) {
		from, to = shiftCell(from, s.cellShift()), shiftCell(to, s.cellShift())
	}
	return s.exec(ctx, keyOfCell(name), "Swap", func() (err error) {
		s.w.server.changeRate(keyOfCell(name), func() {
			if err = s.inner.Swap(background, name, from, to, keep); err == nil {
				s.w.server.swapped(name, to)
			}
		})
		s.client.note(keyOfCell(name), "  store: Swap from %q to %q: %v", from, to, err)
		return err
	})
}
