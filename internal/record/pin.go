package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// pinned is a session in which some keys are shared with another program's elections. That
// program holds a record by naming itself in the Term, and takes one whose Term has not changed
// for its Duration. A claim on a pinned key queues as usual. At the head of the queue it competes
// for that record by those rules, and is granted only once it has it.
type pinned struct {
	*session
	pins map[string]*pin // by key
}

type pin struct {
	name string
	mark string // is in the Holder of every claim of this key, before its sequence number

	// A renewal must wait for a take that is in flight, whose write may be older than the renewal.
	turn   tasks.Limit // guards the rest
	claim  backend.Ref // the claim that has the record, or may have it
	held   bool        // it was told that it has
	record Record      // as last seen

	interrupt atomic.Pointer[context.CancelFunc] // ends the latest call that took the turn through borrow
}

// borrow takes the turn for a call that a renewal may interrupt.
func (p *pin) borrow(ctx context.Context) (_ context.Context, done func(), _ error) {
	if err := p.turn.Take(ctx); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	p.interrupt.Store(&cancel)
	return ctx, func() {
		cancel()
		p.turn.Give()
	}, nil
}

// seize takes the turn for a renewal. All the session's leases depend on that, so it
// interrupts a call that keeps it waiting, whose request has probably been lost.
func (p *pin) seize(ctx context.Context, patience time.Duration) error {
	defer time.AfterFunc(patience, func() {
		if interrupt := p.interrupt.Load(); interrupt != nil {
			(*interrupt)()
		}
	}).Stop()
	return p.turn.Take(ctx)
}

func newPinned(s *session, names map[string]string) *pinned {
	p := &pinned{s, make(map[string]*pin)}
	for key, name := range names {
		p.pins[key] = &pin{name: name, mark: "_dsync_" + digest(s.cfg.Namespace + "/" + key)[:16] + "_", turn: make(tasks.Limit, 1)}
	}
	return p
}

// holderSeq returns the sequence number of the claim of this key that r names, or else 0.
func (p *pin) holderSeq(r Record) int64 {
	_, after, _ := strings.Cut(r.Term.Holder, p.mark)
	seq, _ := strconv.ParseInt(after, 10, 64)
	return seq
}

// freeAt returns when the claim at the head of the queue, with that number, may take r.
// Earlier claims have left the queue, so their holders have been told.
func (s *pinned) freeAt(p *pin, r Record, seq int64) time.Time {
	if held := p.holderSeq(r); r.Term.Holder == "" || 0 < held && held <= seq {
		return time.Time{}
	}
	return s.clock.writtenBy(r).Add(cmp.Or(r.Term.Duration, s.cfg.TTL))
}

// put writes a new Term. The other program may compare its times only to the second.
func (s *pinned) put(ctx context.Context, p *pin, t Term) error {
	r := p.record
	if t.Renewed = time.Now(); t.Holder == r.Term.Holder && t.Renewed.Before(r.Term.Renewed.Add(time.Second)) {
		t.Renewed = r.Term.Renewed.Add(time.Second)
	}
	r.Term = t
	r, err := s.store.PutTerm(ctx, r)
	if err == nil {
		p.record = r
	}
	return err
}

func (s *pinned) reread(ctx context.Context, p *pin) error {
	r, err := s.store.Get(ctx, p.name)
	if err == nil {
		p.record = r
	}
	return err
}

// take reports whether the claim, which is at the head of its queue, has got the record.
func (s *pinned) take(ctx context.Context, p *pin, claim backend.Ref) (bool, error) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	ctx, done, err := p.borrow(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	for {
		if err := s.reread(ctx, p); err != nil || time.Now().Before(s.freeAt(p, p.record, claim.Seq)) {
			return false, err
		}
		p.claim = claim
		err := s.put(ctx, p, Term{
			Holder:   printable(s.cfg.Owner) + p.mark + strconv.FormatInt(claim.Seq, 10),
			Duration: wholeSeconds(s.cfg.TTL),
			Acquired: time.Now(),
			Turns:    p.record.Term.Turns + 1,
		})
		if p.held = err == nil; !errors.Is(err, ErrStale) {
			return p.held, err
		}
	}
}

// rewrite changes the Term while p's claim has the record, and reports whether it has.
func (s *pinned) rewrite(ctx context.Context, p *pin, change func(Term) Term) (bool, error) {
	for fresh := false; ; fresh = true {
		if p.holderSeq(p.record) == p.claim.Seq {
			if err := s.put(ctx, p, change(p.record.Term)); !errors.Is(err, ErrStale) {
				return err == nil, err
			}
		} else if fresh {
			return false, nil
		}
		if err := s.reread(ctx, p); err != nil {
			return false, err
		}
	}
}

func (s *pinned) Enqueue(ctx context.Context, c backend.Claim) (int64, bool, error) {
	p := s.pins[c.Key]
	if p != nil && c.Limit != 1 {
		return 0, false, fmt.Errorf("a key that is pinned to %s can have only one holder: %w", p.name, errors.ErrUnsupported)
	}
	seq, granted, err := s.session.Enqueue(ctx, c)
	if p == nil || !granted {
		return seq, granted, err
	}
	c.Seq = seq
	if granted, err = s.take(ctx, p, c.Ref); err == nil && !granted && c.Try {
		_ = s.Remove(ctx, c.Ref) // or else the next renewal reports it
		return 0, false, backend.ErrBusy
	}
	return seq, granted, err
}

func (s *pinned) Wait(ctx context.Context, c backend.Claim) (seq int64, err error) {
	p := s.pins[c.Key]
	for {
		if c.Seq, err = s.session.Wait(ctx, c); p == nil || err != nil {
			return c.Seq, err
		}
		if taken, err := s.take(ctx, p, c.Ref); taken || err != nil {
			return c.Seq, err
		}
		if err := s.awaitFree(ctx, p, c.Seq); err != nil {
			return 0, err
		}
	}
}

// awaitFree watches the record until it looks free.
func (s *pinned) awaitFree(ctx context.Context, p *pin, seq int64) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	free := time.AfterFunc(s.cfg.TTL, stop)
	defer free.Stop()
	s.follow(watching, named(p.name, func(c Change) { free.Reset(time.Until(s.freeAt(p, c.Record, seq))) }), 0)
	return ctx.Err()
}

func (s *pinned) Remove(ctx context.Context, r backend.Ref) error {
	if p := s.pins[r.Key]; p != nil {
		if err := s.vacate(ctx, p, r.ID); err != nil {
			return err
		}
	}
	return s.session.Remove(ctx, r)
}

func (s *pinned) vacate(ctx context.Context, p *pin, id uint64) error {
	ctx, done, err := p.borrow(ctx)
	if err != nil {
		return err
	}
	defer done()
	if p.claim.ID != id {
		return nil
	}
	p.held = false
	_, err = s.rewrite(ctx, p, func(t Term) Term { return Term{Duration: time.Second, Acquired: time.Now(), Turns: t.Turns} })
	if err == nil {
		p.claim = backend.Ref{}
	}
	return err
}

// Renew also rewrites each record that a claim holds. A claim that has lost its record is not live.
func (s *pinned) Renew(ctx context.Context, claims []backend.Ref) (renewal backend.Renewal, _ error) {
	var mu sync.Mutex // guards lost
	var lost []uint64
	jobs := []func() error{func() (err error) {
		renewal, err = s.session.Renew(ctx, claims)
		return err
	}}
	for key, p := range s.pins {
		if !slices.ContainsFunc(claims, func(r backend.Ref) bool { return r.Key == key }) {
			continue
		}
		jobs = append(jobs, func() error {
			id, err := s.renewPin(ctx, p)
			mu.Lock()
			defer mu.Unlock()
			lost = append(lost, id)
			return err
		})
	}
	if err := inParallel(jobs, func(job func() error) error { return job() }); err != nil {
		return backend.Renewal{}, err
	}
	renewal.Live = slices.DeleteFunc(renewal.Live, func(r backend.Ref) bool { return slices.Contains(lost, r.ID) })
	return renewal, nil
}

// renewPin returns the ID of the claim that has lost the record, or else 0.
func (s *pinned) renewPin(ctx context.Context, p *pin) (lost uint64, _ error) {
	if err := p.seize(ctx, max(s.cfg.TTL/10, time.Second/2)); err != nil {
		return 0, err
	}
	defer p.turn.Give()
	if !p.held {
		return 0, nil
	}
	if has, err := s.rewrite(ctx, p, func(t Term) Term { return t }); has || err != nil {
		return 0, err
	}
	return p.claim.ID, nil
}

// Queue shows the other program's leader at the head. It has no token, so its number is the
// count of turns, which is below that of any claim.
func (s *pinned) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	p := s.pins[key]
	entries, err := s.session.Queue(ctx, key)
	if p == nil || err != nil {
		return entries, err
	}
	r, err := s.store.Get(ctx, p.name)
	if t := r.Term; err == nil && time.Now().Before(s.freeAt(p, r, backend.MaxSeq)) {
		leader := backend.Entry{Seq: int64(t.Turns) + 1, Weight: 1, Limit: 1, Owner: t.Holder, Value: t.Holder, Since: t.Acquired}
		entries = slices.Insert(entries, 0, leader)
	}
	return entries, err
}

// Follows is false for a pinned key, whose observers read the other program's record each second.
func (s *pinned) Follows(key string) bool { return s.pins[key] == nil && s.session.Follows(key) }
