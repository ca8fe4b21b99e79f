package record

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/tasks"
)

// maxEdits bounds the edits in one write, and so the claims that share a version.
const maxEdits = 64

// A key is what a session knows of one key's record. Replies and watches both feed it,
// and the later version wins. It may still be out of date, so it is only good for
// granting a claim, which cannot be undone, and for a conditional write.
type key struct {
	name    string
	users   int
	queue   queue
	asOf    int64        // the version of queue; if there is no record, one at which there was none
	stale   bool         // a write has shown that queue is out of date
	changed tasks.Signal // queue has
	watches int          // how many calls of Watch are following the record just now
	edits   backendkit.Batcher[edit, queue]
}

// An edit changes a queue that is not shared yet, and reports whether it did.
type edit func(*queue) (changed bool, _ error)

// use keeps the key's state until done is called.
func (s *session) use(text string) (k *key, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k = s.key(s.layout.key(text))
	k.users++
	return k, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		k.users--
		s.dropIfUnused(k)
	}
}

// key needs the mutex, as do dropIfUnused and update.
func (s *session) key(name string) *key {
	k := s.keys[name]
	if k == nil {
		k = &key{name: name, queue: queue{record: Record{Name: name}}}
		k.edits.Width, k.edits.Size, k.edits.Overdue, k.edits.Life = 1, maxEdits, time.Second, s.life
		k.edits.Run = func(ctx context.Context, edits []edit) ([]backendkit.Result[queue], error) {
			return s.tryEdits(ctx, k, edits)
		}
		s.keys[name] = k
	}
	return k
}

func (s *session) dropIfUnused(k *key) {
	if k.users == 0 && !k.queue.has(s.id) && s.keys[k.name] == k {
		delete(s.keys, k.name)
	}
}

func (s *session) update(name string, q queue, asOf int64) {
	k := s.key(name)
	// A record that has only lost this session's tag is reported as gone, at its own version.
	if asOf > k.asOf || asOf == k.asOf && q.record.Version > k.queue.record.Version {
		k.queue, k.asOf, k.stale = q, asOf, false
		k.changed.Fire()
	}
	s.dropIfUnused(k)
}

func (s *session) note(q queue, asOf int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.update(q.record.Name, q, asOf)
}

// learn notes a change that a watch has reported. A record that cannot be decoded has
// none of this session's claims, and the next read of it reports the error.
func (s *session) learn(c Change) {
	s.mu.Lock()
	k := s.keys[c.Name]
	known := k != nil && k.queue.record.Version >= c.Version
	s.mu.Unlock()
	if known {
		return
	}
	q, err := decodeQueue(c.Record)
	if c.Left || err != nil {
		q = queue{record: Record{Name: c.Name}}
	}
	s.note(q, c.Version)
}

// read returns the queue as the store has it now.
func (s *session) read(ctx context.Context, k *key) (queue, error) {
	before := s.clock.latest()
	r, err := s.store.Get(ctx, k.name)
	if err != nil {
		return queue{}, err
	}
	q, err := decodeQueue(r)
	switch {
	case err != nil:
	case r.Version == 0:
		s.note(q, before)
	default:
		s.note(q, r.Version)
	}
	return q, err
}

// edit carries out e, with whatever other edits are waiting, and returns the queue after it.
// If another client writes first it tries again. It then pauses for up to patience times as
// long as an attempt takes, so that a crowd spreads out.
func (s *session) edit(ctx context.Context, k *key, patience int, e edit) (queue, error) {
	for spread := 0; ; spread = min(2*spread+1, patience) {
		began := time.Now()
		q, err := k.edits.Do(ctx, e)
		if !errors.Is(err, ErrStale) {
			return q, err
		}
		if !s.standBack(ctx, rand.N(min(time.Duration(spread)*time.Since(began), time.Second/2)+1)) {
			return q, ctx.Err()
		}
	}
}

// standBack reports whether d passed before ctx ended. The store has just answered, so
// the pause counts as progress. It would otherwise pass for an outage.
func (s *session) standBack(ctx context.Context, d time.Duration) bool {
	const step = 20 * time.Millisecond
	for ; d > 0 && tasks.Sleep(ctx, min(d, step)); d -= step {
		if s.cfg.Heard != nil {
			s.cfg.Heard()
		}
	}
	return ctx.Err() == nil
}

// tryEdits makes one attempt. It starts from what is known, and at first that is no record.
// So a free key takes one request. Every write drops the claims that are known to be dead.
func (s *session) tryEdits(ctx context.Context, k *key, edits []edit) ([]backendkit.Result[queue], error) {
	s.mu.Lock()
	q, mustRead := k.queue, k.stale
	s.mu.Unlock()
	results := make([]backendkit.Result[queue], len(edits))
	for ; ; mustRead = true {
		var err error
		if mustRead {
			if q, err = s.read(ctx, k); err != nil {
				return nil, err
			}
		}
		next := s.withoutDead(q)
		changed := len(next.claims) < len(q.claims)
		for i, e := range edits {
			var did bool
			did, results[i].Err = e(&next)
			changed = changed || did
		}
		if changed = changed && len(q.claims)+len(next.claims) > 0; changed {
			if next, err = s.replace(ctx, k, next); err != nil {
				return nil, err
			}
		}
		if changed || mustRead { // either proves that q was current
			for i := range results {
				results[i].Value = next
			}
			return results, nil
		}
	}
}

// replace stores q in place of the record that it was made from.
func (s *session) replace(ctx context.Context, k *key, q queue) (stored queue, err error) {
	old := q.record
	stored, asOf := queue{record: Record{Name: k.name}}, old.Version+1
	if len(q.claims) == 0 {
		err = s.store.Delete(ctx, old)
	} else if stored.record, err = s.store.Put(ctx, q.encode(s.layout)); err == nil {
		stored, err = numbered(stored.record, q.key, q.claims)
		asOf = stored.record.Version
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.update(k.name, stored, asOf)
	} else if k.queue.record.Version <= old.Version {
		k.stale = true
	}
	return stored, err
}

// withoutDead returns a copy of q that lacks the claims of sessions known to be gone.
func (s *session) withoutDead(q queue) queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.claims = slices.DeleteFunc(slices.Clone(q.claims), func(c claim) bool { return s.isGone(c.Session) })
	return q
}

// purge removes the claims of sessions known to be gone, if q has any, and reports whether it did.
func (s *session) purge(ctx context.Context, k *key, q queue) (bool, error) {
	if len(s.withoutDead(q).claims) == len(q.claims) {
		return false, nil
	}
	_, err := s.edit(ctx, k, eager, func(*queue) (bool, error) { return false, nil })
	return true, err
}

// These are the patience of an edit. One that frees a key must win against those that queue for it.
const (
	eager   = 1
	patient = 32
)
