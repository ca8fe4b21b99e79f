package backendkit

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// overdue is the default of [Batcher.Overdue]. By then the batch's server may have
// hung, and another server may answer.
const overdue = 250 * time.Millisecond

// A Batcher combines concurrent calls of Do into one call of Run, for stores
// where each commit waits for a disk. It never delays a lone call. Set its
// fields before use.
type Batcher[Req, Resp any] struct {
	Width int // how many batches may run at once
	Size  int // how many requests a batch may have

	// Overdue, if set, is how long a running batch can hold back the next one.
	Overdue time.Duration

	// Clash, if set, reports whether two requests must not share a batch.
	Clash func(a, b Req) bool

	// Run carries out the requests. It returns a result for each, or else one
	// error for them all.
	Run func(context.Context, []Req) ([]Result[Resp], error)

	// Detach runs every batch in the background, for a Run that does not return
	// when its context is cancelled.
	Detach bool

	Life *Life // runs the batches of requests that had to wait

	mu      sync.Mutex // guards the rest
	running int
	queue   []*call[Req, Resp]
}

type call[Req, Resp any] struct {
	ctx  context.Context
	req  Req
	resp Result[Resp]
	done chan struct{} // nil if the call runs its own batch
}

// Do carries out req, alone if there is room and otherwise with the others
// that have had to wait. If ctx ends first, req may or may not take effect.
func (b *Batcher[Req, Resp]) Do(ctx context.Context, req Req) (Resp, error) {
	c := &call[Req, Resp]{ctx: ctx, req: req}
	b.mu.Lock()
	room := b.running < b.Width
	if room {
		b.running++
	}
	if !room || b.Detach {
		c.done, b.queue = make(chan struct{}), append(b.queue, c)
	}
	b.mu.Unlock()
	if c.done == nil {
		b.run(ctx, []*call[Req, Resp]{c})
		return c.resp.Value, c.resp.Err
	} else if room {
		b.next()
	}
	select {
	case <-c.done:
		return c.resp.Value, c.resp.Err
	case <-ctx.Done():
		return *new(Resp), ctx.Err()
	}
}

// run runs one batch, and then lets the next one start.
func (b *Batcher[Req, Resp]) run(ctx context.Context, calls []*call[Req, Resp]) {
	late := time.AfterFunc(cmp.Or(b.Overdue, overdue), b.next)
	reqs := make([]Req, len(calls))
	for i, c := range calls {
		reqs[i] = c.req
	}
	resps, err := b.Run(ctx, reqs)
	for i, c := range calls {
		if c.resp.Err = err; err == nil {
			c.resp = resps[i]
		}
		if c.done != nil {
			close(c.done)
		}
	}
	if late.Stop() {
		b.next()
	}
}

// next starts a batch of the waiting calls, if there are any.
func (b *Batcher[Req, Resp]) next() {
	b.mu.Lock()
	calls := b.take()
	if len(calls) == 0 {
		b.running--
		b.mu.Unlock()
		return
	}
	b.mu.Unlock()
	// The batch runs for as long as anyone may be waiting for it.
	var last time.Time
	for _, c := range calls {
		deadline, ok := c.ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(time.Minute)
		}
		if deadline.After(last) {
			last = deadline
		}
	}
	b.Life.Tasks.Go(func() {
		ctx, cancel := context.WithDeadline(b.Life, last)
		defer cancel()
		b.run(ctx, calls)
	})
}

// take removes the next batch from the queue, which keeps its order.
func (b *Batcher[Req, Resp]) take() (calls []*call[Req, Resp]) {
	for ; len(b.queue) > 0 && len(calls) < b.Size; b.queue[0], b.queue = nil, b.queue[1:] {
		c := b.queue[0]
		if c.ctx.Err() != nil {
			continue
		}
		for _, other := range calls {
			if b.Clash != nil && b.Clash(c.req, other.req) {
				return calls
			}
		}
		calls = append(calls, c)
	}
	return calls
}
