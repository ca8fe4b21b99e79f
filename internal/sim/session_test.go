package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record/recordtest"
)

// Open implements [backend.Backend].
func (l *link) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	cfg.TTL = l.w.ttl
	s, store := &session{link: l}, l.w.server.store
	if shelf := l.w.server.shelf; shelf != nil {
		store = recordtest.Backend{Store: records{ledger{shelf.store, shelf, s}, l}}
	}
	var err error
	if s.inner, err = send(ctx, l, "", "Open", func(ctx context.Context) (backend.Session, error) { return store.Open(ctx, cfg) }); err != nil {
		return nil, err
	}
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

// direct reports whether each call is one step in the store. If not, a ledger keeps the books.
func (s *session) direct() bool { return s.w.store != recordStore }

// exec is send for a request whose only result is an error.
func (s *session) exec(ctx context.Context, key, what string, serve func(context.Context) error) error {
	_, err := send(ctx, s.link, key, what, func(ctx context.Context) (struct{}, error) { return struct{}{}, serve(ctx) })
	return err
}

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	s.w.locked(func() { s.unanswered = min(s.unanswered, s.w.now()) })
	claims = slices.Clone(claims)
	return send(ctx, s.link, "", "Renew", func(ctx context.Context) (backend.Renewal, error) {
		renewal, err := s.inner.Renew(ctx, claims)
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
	a, err := send(ctx, s.link, c.Key, "Enqueue", func(ctx context.Context) (answer, error) {
		seq, granted, err := s.inner.Enqueue(ctx, c)
		s.client.note(c.Key, "  store: Enqueue of claim %d: seq %d, granted %t, %v", c.ID, seq, granted, err)
		if err == nil && s.direct() {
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
	if s.direct() {
		s.answered()
	}
	return seq, err
}

func (s *session) Remove(ctx context.Context, r backend.Ref) error {
	r.Key = strings.Clone(r.Key)
	return s.exec(ctx, r.Key, "Remove", func(ctx context.Context) error {
		err := s.inner.Remove(ctx, r)
		s.client.note(r.Key, "  store: Remove of claim %d: %v", r.ID, err)
		if err == nil && s.direct() {
			s.w.server.removed(r.Seq)
		}
		return err
	})
}

func (s *session) Evict(ctx context.Context, key string, seq int64) error {
	key = strings.Clone(key)
	if shelf := s.w.server.shelf; shelf != nil {
		shelf.locked(func() { shelf.evictors[seq] = append(shelf.evictors[seq], s) })
	}
	return s.exec(ctx, key, "Evict", func(ctx context.Context) error {
		err := s.inner.Evict(ctx, key, seq)
		s.client.note(key, "  store: Evict of seq %d: %v", seq, err)
		if err == nil && s.direct() {
			s.w.server.evicted(seq)
		}
		return err
	})
}

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	r.Key = strings.Clone(r.Key)
	return send(ctx, s.link, r.Key, "Stamp", func(ctx context.Context) (string, error) { return s.inner.(backend.Editor).Stamp(ctx, r) })
}

// SetValue implements [backend.Editor]. Few leases last until a fault's late request
// lands, so a copy of some requests also arrives during the next few.
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	c.Key = strings.Clone(c.Key)
	serve := func(ctx context.Context) error {
		err := s.inner.(backend.Editor).SetValue(ctx, c, stamp)
		s.client.note(c.Key, "  store: SetValue of claim %d to %.200s: %v", c.ID, c.Value, err)
		if err == nil && s.direct() {
			s.w.server.edited(s.w.server.latestSeq(s, c.Ref), c.Value)
		}
		return err
	}
	if s.direct() && s.dice.oneIn(4) {
		time.AfterFunc(s.rtt+s.dice.upTo(6*s.rtt+ms), func() { _ = serve(background) })
	}
	return s.exec(ctx, c.Key, "SetValue", serve)
}

// NotifyGone implements [backend.Notifier].
func (s *session) NotifyGone(gone func(backend.Ref)) { s.gone.Store(&gone) }

// notify tells the client of an eviction, unless the message is lost.
func (s *session) notify(r backend.Ref) {
	time.AfterFunc(s.oneWay(), func() {
		if gone := s.gone.Load(); gone != nil && s.direct() && !s.closed.Load() && s.faultNow().kind == none {
			(*gone)(r)
		}
	})
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	key = strings.Clone(key)
	return send(ctx, s.link, key, "Queue", func(ctx context.Context) ([]backend.Entry, error) { return s.inner.Queue(ctx, key) })
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	key = strings.Clone(key)
	if err := s.stream(ctx, key, "Watch"); err != nil {
		return err
	}
	if !s.direct() {
		return s.inner.Watch(ctx, key, changed)
	}
	return s.inner.Watch(ctx, key, func() {
		time.AfterFunc(s.oneWay(), func() {
			if ctx.Err() == nil && s.faultNow().kind == none {
				changed()
			}
		})
	})
}

// Follows implements [backend.Follower].
func (s *session) Follows(key string) bool {
	return !s.direct() && s.inner.(backend.Follower).Follows(key)
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	return send(ctx, s.link, "", "Keys", func(ctx context.Context) ([]string, error) { return s.inner.Keys(ctx, prefix) })
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	return send(ctx, s.link, "", "Describe", func(ctx context.Context) (backend.Info, error) { return s.inner.Describe(ctx) })
}

func (s *session) Revoke(ctx context.Context) error {
	return s.exec(ctx, "", "Revoke", func(ctx context.Context) error {
		s.client.note("", "  store: Revoke")
		return s.inner.Revoke(ctx)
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
	cell, err := send(ctx, s.link, keyOfCell(name), "Load", func(ctx context.Context) (backend.Cell, error) { return s.inner.Load(ctx, name) })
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
	return s.exec(ctx, keyOfCell(name), "Swap", func(ctx context.Context) (err error) {
		if !s.direct() {
			return s.inner.Swap(ctx, name, from, to, keep)
		}
		s.w.server.changeRate(keyOfCell(name), func() {
			if err = s.inner.Swap(ctx, name, from, to, keep); err == nil {
				s.w.server.swapped(name, to)
			}
		})
		s.client.note(keyOfCell(name), "  store: Swap from %q to %q: %v", from, to, err)
		return err
	})
}
