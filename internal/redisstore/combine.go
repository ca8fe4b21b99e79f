package redisstore

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// batchSize is the most changes that share a script. Larger batches save little more,
// and the client would sit idle while the server runs them.
const batchSize = 16

// A change is one step of lua/change.lua.
type change struct {
	hash, field string
	text, ttl   string // both empty to remove the claim
	sole        bool   // the claim to remove was alone on its key
}

// A combiner gathers a session's concurrent changes into batches. A batch never waits
// for a timer or for the reply to another, so a distant server costs no extra round trip.
// It only lets the goroutines that are ready to run add their changes first.
type combiner struct {
	calls atomic.Int64 // under way, in a batch or not

	mu   sync.Mutex // guards open, and the changes and waiting of every batch
	open *batch     // the batch that takes more changes, or nil
}

// A batch is changes that go in one request.
type batch struct {
	changes []change
	waiting int // its callers that have not given up
	cancel  context.CancelFunc

	done   chan struct{} // closed once result is set
	result Result
}

// apply makes a change. A lone call sends it at once, on the caller's goroutine.
func (s *session) apply(ctx context.Context, c change) (Reply, error) {
	lone := s.combiner.calls.Add(1) == 1
	defer s.combiner.calls.Add(-1)
	if !lone {
		s.startProbe()
	}
	if lone || !s.combines() {
		return s.applyAlone(ctx, c)
	}
	if err := ctx.Err(); err != nil {
		return Reply{}, err
	}

	b, place := s.join(c)
	select {
	case <-b.done:
	case <-ctx.Done():
		s.combiner.leave(b)
		return Reply{}, ctx.Err()
	}
	if len(b.changes) > 1 && s.conn.refusedTogether(b.result.Err) {
		return s.applyAlone(ctx, c)
	}
	return stepResult(b.result.Value, b.result.Err, place, len(b.changes))
}

func (s *session) applyAlone(ctx context.Context, c change) (Reply, error) {
	// A plain HDEL removes a sole claim, unless someone else has looked at the key since.
	if c.sole {
		reply, err := s.conn.Do(ctx, Command{Words: []string{"HDEL", c.hash, c.field}, Key: c.hash})
		if err != nil || reply.Int > 0 {
			return reply, err
		}
	}
	return s.conn.Eval(ctx, changeScript, c.hash, c.field, c.text, c.ttl)
}

// join adds c to the open batch, or to a new one, and returns its place there.
func (s *session) join(c change) (b *batch, place int) {
	var ctx context.Context
	s.combiner.mu.Lock()
	if b = s.combiner.open; b == nil || len(b.changes) == batchSize {
		b = &batch{changes: make([]change, 0, batchSize), done: make(chan struct{})}
		ctx, b.cancel = context.WithCancel(context.Background())
		s.combiner.open = b
	}
	place, b.changes = len(b.changes), append(b.changes, c)
	b.waiting++
	s.combiner.mu.Unlock()
	if place == 0 {
		s.conn.Tasks.Go(func() { s.send(ctx, b) })
	}
	return b, place
}

// leave records that a caller has given up on b. The last one to do so cancels it.
func (m *combiner) leave(b *batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.waiting--; b.waiting == 0 {
		m.seal(b)
		b.cancel()
	}
}

// seal keeps further changes out of b. The caller holds m.mu.
func (m *combiner) seal(b *batch) {
	if m.open == b {
		m.open = nil
	}
}

func (s *session) send(ctx context.Context, b *batch) {
	defer close(b.done)
	defer b.cancel()
	runtime.Gosched()
	s.combiner.mu.Lock()
	s.combiner.seal(b)
	s.combiner.mu.Unlock()

	if len(b.changes) == 1 {
		b.result.Value, b.result.Err = s.applyAlone(ctx, b.changes[0])
		return
	}
	keys, args := make([]string, len(b.changes)), make([]string, 0, 3*len(b.changes))
	for i, c := range b.changes {
		keys[i], args = c.hash, append(args, c.field, c.text, c.ttl)
	}
	b.result.Value, b.result.Err = s.conn.evalKeys(ctx, changeScript, keys, args)
}
