package dsync

import (
	"context"
	"fmt"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/latch"
)

// A Latch is like a sync.WaitGroup that works across processes. It opens when each of
// the parts 0 to n-1 of a batch is done. It stays open until Reset, or until
// [WithRetention] has passed since the last Done.
//
// A Latch must be made by [NewLatch], and is safe for concurrent use. Concurrent calls of
// Done on one value share their writes.
type Latch struct {
	target
	n     int
	latch latch.Latch
}

// NewLatch returns the Latch for key. n is from 1 to 1,000. It does no I/O and there is
// nothing to close. It takes [WithRetention], [WithMaxWait] and [WithLabel].
func NewLatch(c *Client, key string, n int, opts ...Option) *Latch {
	l := &Latch{n: n}
	l.init(c, "latch", key, opts)
	return l
}

// Done records that a part is done. The record outlives the caller, and a second call
// for the same part does no harm. Done retries through an outage until ctx ends. The
// part counts only for the batch that is current when Done first reaches the store. If
// Done cannot reach the store at all until after a Reset, the part therefore counts
// for the next batch.
func (l *Latch) Done(ctx context.Context, part int) error {
	if err := l.checkAll(); err != nil {
		return err
	}
	if part < 0 || part >= l.n {
		return fmt.Errorf("%w: key %.40q: there is no part %d, only 0 to %d", ErrInvalid, l.key, part, l.n-1)
	}
	return l.latch.Done(ctx, l.client.engine, l.patientRequest(engine.Shared), part, l.retention)
}

// Wait returns nil once every part is done. It polls, at least once a second, and retries
// through an outage until ctx ends. [WithMaxWait] makes it give up with [ErrBusy].
func (l *Latch) Wait(ctx context.Context) error {
	if err := l.checkAll(); err != nil {
		return err
	}
	return latch.Wait(ctx, l.client.engine, l.request(engine.Shared), l.n)
}

// Pending returns the parts that are not done, in order. Like Reset, it returns
// [ErrUnavailable] if the store gives no answer within two seconds.
func (l *Latch) Pending(ctx context.Context) ([]int, error) {
	if err := l.checkAll(); err != nil {
		return nil, err
	}
	return latch.Pending(ctx, l.client.engine, l.key, l.n)
}

// Reset forgets every part, so that the key can serve another batch. A waiter that has not
// yet seen the latch open goes on waiting. The store keeps a few bytes for an hour, so that
// a late request cannot mark a part of the next batch.
func (l *Latch) Reset(ctx context.Context) error {
	if err := l.checkAll(); err != nil {
		return err
	}
	return latch.Reset(ctx, l.client.engine, l.key)
}

func (l *Latch) checkAll() error {
	if err := l.check(); err != nil {
		return err
	}
	if l.n < 1 || l.n > latch.Max {
		return fmt.Errorf("%w: key %.40q: there are %d parts, and must be 1 to %d", ErrInvalid, l.key, l.n, latch.Max)
	}
	return l.checkRetention()
}
