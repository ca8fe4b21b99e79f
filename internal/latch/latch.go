// Package latch keeps the parts of a batch that are done in one cell.
package latch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// Max is the most parts that fit in a cell.
const Max = 1000

// resetMemory is how long the cell outlives a Reset if no part is done. Requests from
// the batch before are refused for that long.
const resetMemory = time.Hour

// A batch numbers the uses of a latch. It is 0 until the first Reset, and again once the cell
// has expired. Each Reset moves it to another of 1 to 127.
type batch byte

// next picks at random after 0. Otherwise every batch that follows an expiry would get the same
// number, and accept the late requests of the one before.
func (b batch) next() batch {
	if b == 0 {
		return 1 + rand.N[batch](127)
	}
	return b%127 + 1
}

// follows reports whether there must have been a Reset between earlier and b.
func (b batch) follows(earlier batch) bool { return b != earlier && b != 0 }

// A state is the value of the cell latch:<key>. In format 1 that is "1 ", a byte that holds
// batch<<1 | flip, and a bit for each part: bit i%8 of byte i/8, without trailing zero bytes.
type state struct {
	stored string // empty if the cell is
	batch  batch
	flip   byte // changes with each Done, because a swap must change the value to extend its life
	done   parts
}

type parts [Max / 8]byte

func (p *parts) has(i int) bool { return p[i/8]>>(i%8)&1 == 1 }

func cell(key string) engine.Cell { return engine.Cell("latch:" + key) }

// load returns the request that reads a latch.
func load(key string) func(context.Context, *engine.Session) (state, error) {
	return func(ctx context.Context, s *engine.Session) (st state, _ error) {
		c, err := s.Load(ctx, string(cell(key)))
		if st.stored = c.Value; err != nil || c.Value == "" {
			return st, err
		}
		rest, ok := strings.CutPrefix(c.Value, "1 ")
		if !ok || rest == "" {
			return st, cell(key).Foreign(c.Value)
		}
		st.batch, st.flip = batch(rest[0]>>1), rest[0]&1
		copy(st.done[:], rest[1:])
		return st, nil
	}
}

func (st state) encode() string {
	return "1 " + string([]byte{byte(st.batch)<<1 | st.flip}) + strings.TrimRight(string(st.done[:]), "\x00")
}

func (st state) pending(n int) (missing []int) {
	for i := range n {
		if !st.done.has(i) {
			missing = append(missing, i)
		}
	}
	return missing
}

// A Latch lets the concurrent calls of Done in one process share their writes.
type Latch struct {
	mu      sync.Mutex   // guards calling
	calling map[mark]int // how many calls of Done are under way for each mark
}

// A mark is what a call of Done has to record.
type mark struct {
	batch batch
	part  int
}

func (l *Latch) count(m mark, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calling == nil {
		l.calling = make(map[mark]int)
	}
	if l.calling[m] += change; l.calling[m] == 0 {
		delete(l.calling, m)
	}
}

// next returns the value to write in place of st.
func (l *Latch) next(st state) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for m := range l.calling {
		if !st.batch.follows(m.batch) {
			st.done[m.part/8] |= 1 << (m.part % 8)
		}
	}
	st.flip ^= 1
	return st.encode()
}

// Done records a part, and starts the retention anew.
//
// The call belongs to the batch that it reads first. Its write may open the latch while the
// reply is lost, so a retry that finds a later batch must leave that one alone.
func (l *Latch) Done(ctx context.Context, e *engine.Engine, r engine.Request, part int, retention time.Duration) error {
	st, err := engine.AskPatiently(ctx, e, r, load(r.Key))
	if err != nil {
		return err
	}
	m := mark{st.batch, part}
	l.count(m, 1)
	defer l.count(m, -1)
	for conflicts := 0; err == nil && !st.batch.follows(m.batch); conflicts++ {
		// After a conflict, someone else has just started the retention anew.
		if st.done.has(part) && (retention == 0 || conflicts > 0) {
			return nil
		}
		if swapped, err := engine.AskPatiently(ctx, e, r, cell(r.Key).Replace(st.stored, l.next(st), retention)); swapped || err != nil {
			return err
		}
		e.Sleep(ctx, e.RetryPause(conflicts+1)) // losers that all read again at once would collide again
		st, err = engine.AskPatiently(ctx, e, r, load(r.Key))
	}
	return err
}

// Wait polls until all n parts are done, and reports the wait to the hook.
func Wait(ctx context.Context, e *engine.Engine, r engine.Request, n int) (err error) {
	done := e.ReportWait(ctx, r)
	defer func() { done(err) }()
	defer e.ListWait(r)()
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		st, err := engine.AskPatiently(ctx, e, r, load(r.Key))
		missing := st.pending(n)
		if err != nil || len(missing) == 0 {
			return err
		}
		if !r.By.IsZero() {
			pause = min(pause, time.Until(r.By))
		}
		if r.Try || pause <= 0 {
			return engine.KeyError(engine.ErrBusy, r.Key, fmt.Errorf("%d of %d parts are not done", len(missing), n))
		}
		e.Sleep(ctx, pause)
	}
}

// Pending returns the parts below n that are not done.
func Pending(ctx context.Context, e *engine.Engine, key string, n int) ([]int, error) {
	st, err := engine.AskKey(ctx, e, key, load(key))
	if err != nil {
		return nil, err
	}
	return st.pending(n), nil
}

// Reset starts the next batch. It does not empty the cell, because a late request from the
// first Done of a batch would then succeed.
func Reset(ctx context.Context, e *engine.Engine, key string) error {
	st, err := engine.AskKey(ctx, e, key, load(key))
	for first := st.batch; err == nil && !st.batch.follows(first); {
		if swapped, err := engine.AskKey(ctx, e, key, cell(key).Replace(st.stored, state{batch: first.next()}.encode(), resetMemory)); swapped || err != nil {
			return err
		}
		st, err = engine.AskKey(ctx, e, key, load(key))
	}
	return err
}
