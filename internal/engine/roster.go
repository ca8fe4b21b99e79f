package engine

import (
	"iter"
	"sync"
	"time"
)

// An Activity is a call that waits, or the lease that it has got.
type Activity struct {
	Primitive, Key, Label string
	Shared, Held          bool
	Token                 int64
	Since                 time.Time
}

// An Entry is an activity's place in a roster. It is a field of something that
// the call allocates anyway. The roster's mutex guards it.
type Entry struct {
	older, newer          *Entry // nil while it is in no roster
	primitive, key, label string
	shared                bool
	held                  bool // the caller has got the lease
	since                 time.Time
	token                 int64
	claim                 *claim // nil until the call is granted
}

// Entry returns the entry of a call that waits for r.
func (r *Request) Entry() Entry {
	since := r.Began
	if since.IsZero() {
		since = time.Now()
	}
	return Entry{primitive: r.Primitive, key: r.Key, label: r.Label, shared: r.Shared(), since: since}
}

// A Roster lists activities in order of arrival. Its owner's mutex guards it, and
// only All takes that mutex itself. The zero Roster is empty.
type Roster struct{ ring Entry }

// Add lists n as the newest entry.
func (r *Roster) Add(n *Entry) {
	if r.ring.older == nil {
		r.ring.older, r.ring.newer = &r.ring, &r.ring
	}
	n.insertBefore(&r.ring)
}

func (n *Entry) insertBefore(newer *Entry) {
	n.older, n.newer = newer.older, newer
	n.older.newer, newer.older = n, n
}

// Unlist takes n out of its roster, if it is in one.
func (n *Entry) Unlist() {
	if n.older != nil {
		n.older.newer, n.newer.older = n.newer, n.older
		n.older, n.newer = nil, nil
	}
}

// rosterBatch is how many entries All reads each time that it holds the mutex.
const rosterBatch = 256

// All yields the activities, newest first, while mu is not held. A cursor in the
// list keeps its place between batches. So it yields each activity that lasts
// throughout exactly once, and none that begins later.
//
// A key is granted in order of arrival. Reading from the newest entry therefore
// never shows two leases that exclude each other.
func (r *Roster) All(mu *sync.Mutex) iter.Seq[Activity] {
	return func(yield func(Activity) bool) {
		var cursor Entry
		mu.Lock()
		r.Add(&cursor)
		mu.Unlock()
		defer func() {
			mu.Lock()
			defer mu.Unlock()
			cursor.Unlist()
		}()
		batch := make([]Activity, 0, rosterBatch)
		for more := true; more; {
			mu.Lock()
			batch, more = r.read(&cursor, batch[:0])
			mu.Unlock()
			for _, a := range batch {
				if !yield(a) {
					return
				}
			}
		}
	}
}

// read appends the entries before cursor to batch, and moves cursor past them.
func (r *Roster) read(cursor *Entry, batch []Activity) (_ []Activity, more bool) {
	now, n := time.Now(), cursor.older
	cursor.Unlist()
	for i := 0; i < rosterBatch && n != &r.ring; i, n = i+1, n.older {
		a := Activity{Primitive: n.primitive, Key: n.key, Label: n.label, Shared: n.shared, Held: n.held, Since: n.since}
		// The alarm is late after the process was paused, and stops with the engine.
		if cl := n.claim; cl != nil && cl.state == held && now.Before(cl.until) {
			a.Token = n.token
		}
		// Cursors, and the claims that dsync makes for itself, have no primitive.
		if a.Primitive != "" && (!a.Held || a.Token != 0) {
			batch = append(batch, a)
		}
	}
	cursor.insertBefore(n.newer)
	return batch, n != &r.ring
}

// Activities yields the engine's waiters and leases, as [Roster.All] does.
func (e *Engine) Activities() iter.Seq[Activity] { return e.roster.All(&e.mu) }

// ListWait lists r as waiting until done is called. It is for a call that waits
// outside the queue of its key.
func (e *Engine) ListWait(r Request) (done func()) {
	n := r.Entry()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.list(n)
}

// list adds n to the roster until done is called. done takes the mutex itself.
func (e *Engine) list(n Entry) (done func()) {
	e.roster.Add(&n)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		n.Unlist()
	}
}

// decline releases l, which its caller has not got. The caller stays listed as
// waiting until the store has answered. It takes the mutex itself.
func (l *Lease) decline() {
	e := l.engine
	e.mu.Lock()
	l.Unlist()
	done := e.list(Entry{primitive: l.primitive, key: l.key, label: l.label, shared: l.shared, since: l.since})
	e.mu.Unlock()
	defer done()
	_ = l.Release() // it protected nothing
}

// Contact returns when the last successful renewal was sent, and the slowest
// recent round trip. Each is zero before the first.
func (e *Engine) Contact() (renewed time.Time, roundTrip time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lastRenewal, e.link.roundTrip()
}
