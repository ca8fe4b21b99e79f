package dsync

import (
	"context"

	"github.com/dsync-go/dsync/internal/engine"
)

// A Mutex is a mutual exclusion lock on a key. It excludes every other holder
// of that key, in this process or any other, and admits waiters in order of
// arrival. It is not reentrant.
//
// Prefer [Mutex.Do] or [Mutex.Acquire], which give the work a context that
// ends if the lock is lost, and a fencing token. Lock, TryLock and Unlock let
// a *Mutex replace a [sync.Mutex] with no change to its callers.
//
// A Mutex must be made by [NewMutex], and is safe for concurrent use.
type Mutex struct {
	target
	locker engine.Locker
}

// NewMutex returns the Mutex for key. It does no I/O and there is nothing to
// close, so one can be made for each request.
func NewMutex(c *Client, key string, opts ...Option) *Mutex {
	m := new(Mutex)
	m.init(c, "mutex", key, opts)
	return m
}

// Acquire waits until it holds m or ctx ends. ctx bounds the wait only; the
// lease lasts until it is released or lost.
//
// Acquire retries through outages. If ctx ends first, the error matches ctx's,
// and also [ErrUnavailable] if the store was not answering. An error that a retry
// cannot fix, such as a wrong password, is returned at once. A call that fails
// leaves nothing in the store.
func (m *Mutex) Acquire(ctx context.Context) (*Lease, error) {
	return m.acquire(ctx, engine.Exclusive)
}

// TryAcquire is like Acquire, but never waits for a holder. It returns
// [ErrBusy] if anyone holds m or waits for it, and [ErrUnavailable] if the
// store gives no answer within two seconds.
func (m *Mutex) TryAcquire(ctx context.Context) (*Lease, error) {
	return m.acquire(ctx, engine.Exclusive.AsTry())
}

// Do acquires m, calls fn, and releases m when fn returns or panics, never
// before. fn's context ends with ctx or the lease, and [context.Cause] says why.
//
// The error matches fn's. It also matches [ErrLost] if the lease was lost, and
// fn may have had its effect even so. If the store does not answer the release,
// Do finishes that in the background and reports no error.
func (m *Mutex) Do(ctx context.Context, fn func(context.Context, *Lease) error) error {
	return m.do(ctx, engine.Exclusive, fn)
}

// Lock locks m, and never returns without the lock: it logs and retries store
// errors, and on a closed client it logs and blocks. It panics if the key is
// invalid.
//
// Lock cannot tell its caller that the lock was lost. Use [WithOnLost] or the log to
// find out. Even after a loss, goroutines that call Lock on this same *Mutex exclude
// each other, and each Unlock is synchronized before the next Lock returns.
func (m *Mutex) Lock() { m.lock(&m.locker, engine.Exclusive) }

// TryLock tries to lock m, and reports whether it did. It is false on any
// error from the store.
func (m *Mutex) TryLock() bool { return m.tryLock(&m.locker, engine.Exclusive) }

// Unlock unlocks m, and is safe after a loss or Close. Call it on the value that
// Lock or TryLock locked. It panics on any other, even one for the same key.
func (m *Mutex) Unlock() { m.locker.Unlock(m.key, true) }
