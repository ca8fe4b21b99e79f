// Package latch keeps the parts of a batch that are done in one cell.
package latch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
)

// Max is the most parts that fit in a cell.
const Max = 1000

// A state is the value of the cell latch:<key>. In format 1 that is "1 ", a byte that changes
// with each write, and a bit for each part: bit i%8 of byte i/8, without trailing zero bytes.
type state struct {
	stored string // empty if the cell is
	count  byte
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
		st.count = rest[0]
		copy(st.done[:], rest[1:])
		return st, nil
	}
}

func (st state) encode() string {
	return "1 " + string([]byte{st.count}) + strings.TrimRight(string(st.done[:]), "\x00")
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
	mu      sync.Mutex  // guards calling
	calling map[int]int // how many calls of Done are under way for each part
}

func (l *Latch) count(part, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calling == nil {
		l.calling = make(map[int]int)
	}
	if l.calling[part] += change; l.calling[part] == 0 {
		delete(l.calling, part)
	}
}

// next returns the value to write in place of st, and how long to keep it.
//
// It never puts a part into an empty cell. That request could land after a Reset has emptied
// the cell again, and the next batch would find the part done. So the first write has no parts.
func (l *Latch) next(st state, retention time.Duration) (string, time.Duration) {
	if st.stored == "" {
		return state{count: byte(rand.Uint32())}.encode(), time.Minute
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.calling {
		st.done[i/8] |= 1 << (i % 8)
	}
	st.count++
	return st.encode(), retention
}

// Done records a part, and starts the retention anew.
func (l *Latch) Done(ctx context.Context, e *engine.Engine, r engine.Request, part int, retention time.Duration) error {
	l.count(part, 1)
	defer l.count(part, -1)
	for conflicts := 0; ; {
		st, err := engine.AskPatiently(ctx, e, r, load(r.Key))
		// After a conflict, someone else has just started the retention anew.
		if err != nil || st.done.has(part) && (retention == 0 || conflicts > 0) {
			return err
		}
		to, keep := l.next(st, retention)
		swapped, err := engine.AskPatiently(ctx, e, r, cell(r.Key).Replace(st.stored, to, keep))
		switch {
		case err != nil || swapped && st.stored != "":
			return err
		case !swapped:
			conflicts++
			e.Sleep(ctx, e.RetryPause(conflicts)) // losers that all read again at once would collide again
		}
	}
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

// Reset empties the cell. If a reply is lost, the cell that it finds afterwards may belong
// to the next batch, so it then gives up unless that cell is empty.
func Reset(ctx context.Context, e *engine.Engine, key string) error {
	for doubtful := false; ; {
		st, err := engine.AskKey(ctx, e, key, load(key))
		if err != nil || st.stored == "" {
			return err
		}
		if doubtful {
			return engine.KeyError(engine.ErrUnavailable, key, errors.New("the reset may not have taken effect"))
		}
		attempts := 0
		emptied, err := engine.AskKey(ctx, e, key, func(ctx context.Context, s *engine.Session) (bool, error) {
			attempts++
			return cell(key).Replace(st.stored, "", 0)(ctx, s)
		})
		if emptied || err != nil {
			return err
		}
		doubtful = attempts > 1
	}
}
