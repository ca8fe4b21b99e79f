package sqlstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A row is a claim as it is read to decide a grant.
type row struct {
	backend.Entry
	session, id int64
	remaining   int64 // ms until its session expires
}

// A snapshot is one read of some queues, by key.
type snapshot map[string]*queue

// A queue is one read of a key's claims: all of them, or a [window].
type queue struct {
	rows    []row
	entries []backend.Entry // in step with rows, once they are sorted
	granted int             // how many of rows are known to be granted
	total   backend.Entry   // the granted claims as one, with any that are ahead of rows
	err     error           // set if a row is invalid; other keys are not affected

	// load is the sum of weight/limit over the claims ahead of a window's last, if it
	// was read. The granted claims add up to no more than 1.
	load float64
}

// A detail says how much of each claim to read.
type detail int

const (
	forGrants   detail = iota
	forWatchers        // also since, which an edit changes
	inFull             // also the owner and the value
)

// columns returns what a read for grants selects, given the expiry of a claim's session.
func (s *session) columns(expires string) string {
	return "c.queue, c.seq, c.weight, c.weight_limit, c.session, c.id, " + expires + " - {now}, " + s.dialect.Unreplicated
}

// selects returns the statements that read keys into snap: one, for all but
// tens of thousands of keys.
func (s *session) selects(keys []string, d detail, snap snapshot) (statements []Statement) {
	columns := s.columns("s.expires") + [...]string{forWatchers: ", c.since", inFull: ", c.since, c.owner, c.value"}[d]
	scan := s.scanner(d, snap)
	for chunk := range slices.Chunk(keys, 1<<14) {
		list, names := inList(chunk, s.name)
		statements = append(statements, s.statement(
			"SELECT "+columns+" FROM dsync_claims c JOIN dsync_sessions s ON s.id = c.session WHERE c.queue "+list, names...).rows(scan))
	}
	return statements
}

// scanner returns the Row that adds a claim to snap. Any further columns go into extra.
func (s *session) scanner(d detail, snap snapshot, extra ...any) func(Scanner) error {
	var read struct { // every row is scanned into this, which saves allocations
		row
		name, owner, value []byte
		unreplicated       bool
		since              int64
	}
	dest := []any{&read.name, &read.Seq, &read.Weight, &read.Limit, &read.session, &read.id, &read.remaining, &read.unreplicated, &read.since, &read.owner, &read.value}
	dest = append(dest[:[...]int{forGrants: 8, forWatchers: 9, inFull: 11}[d]], extra...)
	return func(scanner Scanner) error {
		if err := scanner.Scan(dest...); err != nil {
			return err
		}
		if read.unreplicated {
			s.unreplicated.Store(true)
		}
		r, key := read.row, s.key(read.name)
		r.Owner, r.Value, r.Since = string(read.owner), string(read.value), time.UnixMilli(read.since)
		if snap[key] == nil {
			snap[key] = new(queue)
		}
		if r.Weight < 1 || r.Limit < r.Weight {
			snap[key].err = backend.Permanent(fmt.Errorf("row %d of dsync_claims has weight %d of %d: delete it", r.Seq, r.Weight, r.Limit))
		}
		snap[key].rows = append(snap[key].rows, r)
		return nil
	}
}

// order sorts the queues that have been read, and applies the grant rule. It returns
// the sessions that have expired.
func (snap snapshot) order() (expired []int64) {
	for _, q := range snap {
		slices.SortFunc(q.rows, func(a, b row) int { return cmp.Compare(a.Seq, b.Seq) })
		q.rows = slices.CompactFunc(q.rows, func(a, b row) bool { return a.Seq == b.Seq }) // a read may be repeated
		q.entries = make([]backend.Entry, len(q.rows))
		for i, r := range q.rows {
			if q.entries[i] = r.Entry; r.remaining <= 0 {
				expired = append(expired, r.session)
			}
		}
		q.granted = backend.Granted(q.entries)
		q.total = combine(q.entries[:q.granted])
	}
	return expired
}

// settle carries out writes, and then reads the queues of keys. If they hold
// expired sessions, it deletes those and reads again.
func (s *session) settle(ctx context.Context, writes []Statement, keys []string, d detail) (snapshot, error) {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	for ; ; writes = nil {
		snap := make(snapshot, len(keys))
		if err := s.run(ctx, nil, writes, s.selects(keys, d, snap)); err != nil {
			return nil, err
		}
		expired := snap.order()
		if len(expired) == 0 {
			return snap, nil
		}
		if err := s.reap(ctx, expired); err != nil {
			return nil, err
		}
	}
}

// locate returns the place of the session's claim in q, and its index. The error
// is the queue's own.
func (s *session) locate(q *queue, id uint64) (p backendkit.Place, index int, err error) {
	if q == nil {
		return p, 0, nil
	}
	for i, r := range slices.Backward(q.rows) {
		if q.err == nil && r.session == s.id && r.id == int64(id) {
			return backendkit.Place{Seq: r.Seq, Granted: i < q.granted}, i, nil
		}
	}
	return p, 0, q.err
}

// readQueues is a request for settle, with nothing to write.
func (s *session) readQueues(ctx context.Context, keys []string, d detail) (snapshot, error) {
	return request(ctx, s, func(ctx context.Context) (snapshot, error) { return s.settle(ctx, nil, keys, d) })
}

// lookAll is look for several callers, who may share a queue and must not change it.
func (s *session) lookAll(ctx context.Context, keys []string) ([]backendkit.Result[*queue], error) {
	snap, err := s.settle(ctx, nil, keys, forGrants)
	queues := make([]backendkit.Result[*queue], len(keys))
	for i, key := range keys {
		q := cmp.Or(snap[key], new(queue))
		queues[i] = backendkit.Result[*queue]{Value: q, Err: q.err}
	}
	return queues, err
}

// look reads the queue of one key.
func (s *session) look(ctx context.Context, key string, d detail) (*queue, error) {
	snap, err := s.readQueues(ctx, []string{key}, d)
	q := cmp.Or(snap[key], new(queue))
	return q, cmp.Or(err, q.err)
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	q, err := s.look(ctx, key, inFull)
	if err != nil {
		return nil, err
	}
	answered := time.Now()
	for i, r := range q.rows {
		q.entries[i].Expires = answered.Add(time.Duration(r.remaining) * time.Millisecond)
	}
	return q.entries, nil
}
