package dsync

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// A locker implements the methods that Mutex and RWMutex share with package
// sync. Their callers never see a lease, and cannot stop when it is lost, so a
// locker also keeps them apart by itself.
//
// The lease is taken first. That leaves order and hand-off to the client's
// queue, and means that a caller waits here only after a loss.
type locker struct {
	target

	mu       sync.Mutex // guards the rest
	leases   []*Lease   // of those inside: one writer, or readers
	writing  bool
	unlocked signal
}

func (k *locker) lock(s shape) {
	k.mustBeValid()
	patient := k.target
	patient.impatient, patient.logOutages = false, true
	for {
		l, err := patient.acquire(context.Background(), s)
		if err == nil {
			if k.enter(l, s, true) {
				return
			}
			continue
		}
		k.client.log.Error("dsync: cannot lock; still waiting", zap.String("key", k.key), zap.Error(err))
		if errors.Is(err, ErrClosed) {
			time.Sleep(time.Hour) // not select{}, which the runtime may take for a deadlock
		}
		time.Sleep(time.Second)
	}
}

func (k *locker) tryLock(s shape) bool {
	k.mustBeValid()
	l, err := k.acquire(context.Background(), s.once())
	if err != nil && !errors.Is(err, ErrBusy) {
		k.client.log.Error("dsync: cannot lock", zap.String("key", k.key), zap.Error(err))
	}
	return err == nil && k.enter(l, s, false)
}

// enter lets the holder of l in, once those whose leases were lost have left.
// If it does not, it releases l.
func (k *locker) enter(l *Lease, s shape, wait bool) bool {
	k.mu.Lock()
	occupied := func() bool { return len(k.leases) > 0 && (k.writing || s == exclusive) }
	for wait && occupied() {
		unlocked := k.unlocked.wait()
		k.mu.Unlock()
		<-unlocked
		k.mu.Lock()
	}
	entered := !occupied() && l.Err() == nil
	if entered {
		k.leases, k.writing = append(k.leases, l), s == exclusive
	}
	k.mu.Unlock()
	if !entered {
		_ = l.Release() // it protected nothing
	}
	return entered
}

func (k *locker) unlock(s shape) {
	k.mu.Lock()
	if len(k.leases) == 0 || k.writing != (s == exclusive) {
		k.mu.Unlock()
		panic("dsync: unlock of a mutex that is not locked in that mode")
	}
	// Readers do not say which lease is theirs. Giving up a lost one first
	// keeps those who stay protected.
	i := 0
	if len(k.leases) > 1 {
		k.client.mu.Lock()
		i = max(0, slices.IndexFunc(k.leases, func(l *Lease) bool { return l.lost != nil }))
		k.client.mu.Unlock()
	}
	l := k.leases[i]
	k.leases = slices.Delete(k.leases, i, i+1)
	k.unlocked.fire()
	k.mu.Unlock()
	_ = l.Release() // a loss is logged, and any other failure ends in removal or expiry
}

func (k *locker) mustBeValid() {
	if err := k.check(); err != nil {
		panic(err)
	}
}
