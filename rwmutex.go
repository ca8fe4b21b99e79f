package dsync

import (
	"context"
	"sync"
)

// An RWMutex is a lock on a key that any number of readers or one writer can
// hold. All are admitted in order of arrival, so a waiting writer keeps out
// later readers; as with [sync.RWMutex], a reader must therefore not take the
// lock again. Its writers are the same as holders of a [Mutex] on that key.
//
// An RWMutex must be made by [NewRWMutex], and is safe for concurrent use.
type RWMutex struct{ locker }

// NewRWMutex returns the RWMutex for key. It does no I/O and there is nothing
// to close.
func NewRWMutex(c *Client, key string, opts ...Option) *RWMutex {
	rw := new(RWMutex)
	rw.init(c, "rwmutex", key, opts)
	return rw
}

// Acquire is [Mutex.Acquire] for a writer.
func (rw *RWMutex) Acquire(ctx context.Context) (*Lease, error) {
	return rw.acquire(ctx, exclusive)
}

// TryAcquire is [Mutex.TryAcquire] for a writer.
func (rw *RWMutex) TryAcquire(ctx context.Context) (*Lease, error) {
	return rw.acquire(ctx, exclusive.once())
}

// Do is [Mutex.Do] for a writer.
func (rw *RWMutex) Do(ctx context.Context, fn func(context.Context, *Lease) error) error {
	return rw.do(ctx, exclusive, fn)
}

// AcquireRead is [Mutex.Acquire] for a reader.
func (rw *RWMutex) AcquireRead(ctx context.Context) (*Lease, error) {
	return rw.acquire(ctx, shared)
}

// TryAcquireRead is [Mutex.TryAcquire] for a reader. It returns [ErrBusy] if a
// writer holds rw or waits for it.
func (rw *RWMutex) TryAcquireRead(ctx context.Context) (*Lease, error) {
	return rw.acquire(ctx, shared.once())
}

// DoRead is [Mutex.Do] for a reader.
func (rw *RWMutex) DoRead(ctx context.Context, fn func(context.Context, *Lease) error) error {
	return rw.do(ctx, shared, fn)
}

// Lock locks rw for writing, as [Mutex.Lock] does.
func (rw *RWMutex) Lock() { rw.lock(exclusive) }

// TryLock tries to lock rw for writing, as [Mutex.TryLock] does.
func (rw *RWMutex) TryLock() bool { return rw.tryLock(exclusive) }

// Unlock undoes a Lock or TryLock, and panics if there was none.
func (rw *RWMutex) Unlock() { rw.unlock(exclusive) }

// RLock locks rw for reading, as [Mutex.Lock] does.
func (rw *RWMutex) RLock() { rw.lock(shared) }

// TryRLock tries to lock rw for reading, as [Mutex.TryLock] does.
func (rw *RWMutex) TryRLock() bool { return rw.tryLock(shared) }

// RUnlock undoes one RLock or TryRLock, and panics if there was none.
func (rw *RWMutex) RUnlock() { rw.unlock(shared) }

// RLocker returns a [sync.Locker] whose Lock and Unlock are rw's RLock and
// RUnlock.
func (rw *RWMutex) RLocker() sync.Locker { return readLocker{rw} }

type readLocker struct{ rw *RWMutex }

func (r readLocker) Lock()   { r.rw.RLock() }
func (r readLocker) Unlock() { r.rw.RUnlock() }
