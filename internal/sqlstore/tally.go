package sqlstore

import (
	"slices"
	"sync"

	"github.com/dsync-go/dsync/backend"
)

// A tally is what a session remembers of a long queue in which every claim was granted.
//
// A claim never appears ahead of one that is visible. So for as long as one of these
// rows stays in the queue, the claims ahead of it weigh no more than they did. A window
// that has such a row can show a grant, although it lacks the head of the queue.
type tally struct {
	rows  []row         // the last of the queue
	total backend.Entry // the whole queue, as one claim
}

// tallies has a session's tallies.
type tallies struct {
	mu    sync.Mutex // guards byKey; a tally never changes
	byKey map[string]tally
}

func (t *tallies) get(key string) (tally, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known, ok := t.byKey[key]
	return known, ok
}

// note replaces the tally of key, given a read that reached the tail of its queue.
func (t *tallies) note(key string, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q == nil || q.err != nil || q.granted < len(q.rows) || len(q.rows) <= longRun {
		delete(t.byKey, key)
		return
	}
	if t.byKey == nil {
		t.byKey = make(map[string]tally)
	}
	t.byKey[key] = tally{slices.Clone(q.rows[len(q.rows)-longRun:]), q.total}
}

// clear frees the memory of all the tallies.
func (t *tallies) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byKey = nil
}

// hadRoom reports whether c would have been granted when its key's tally was made.
func (t *tallies) hadRoom(c backend.Claim) bool {
	known, ok := t.get(c.Key)
	return ok && backend.Granted([]backend.Entry{known.total, {Weight: c.Weight, Limit: c.Limit}}) == 2
}

// grant returns how many claims of the window q are certainly granted. total takes
// at least the room of those and of all the claims ahead of them.
func (t *tallies) grant(key string, q *queue) (granted int, total backend.Entry) {
	known, _ := t.get(key)
	through := known.total // stands for old and all that was ahead of it
	for _, old := range slices.Backward(known.rows) {
		// The number alone would not do, since a restore can give it to another claim.
		i := slices.IndexFunc(q.rows, func(r row) bool { return r.Seq == old.Seq && r.session == old.session && r.id == old.id })
		if i < 0 {
			through.Weight -= old.Weight
			continue
		}
		entries := append([]backend.Entry{through}, q.entries[i+1:]...)
		fitting := backend.Granted(entries)
		return i + fitting, combine(entries[:fitting])
	}
	return 0, backend.Entry{}
}

// combine returns one claim that takes the room of all these, which must be granted.
func combine(entries []backend.Entry) backend.Entry {
	total := backend.Entry{Limit: backend.Unlimited}
	for _, e := range entries {
		total.Weight, total.Limit = total.Weight+e.Weight, min(total.Limit, e.Limit)
	}
	return total
}
