package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/internal/tasks"
)

// A Locker implements the methods that Mutex and RWMutex share with package
// sync. Their callers never see a lease, and cannot stop when it is lost. So a
// Locker also keeps them apart by itself.
//
// A caller takes its lease first. That leaves order and hand-off to the key's
// queue, and a caller has to wait here only after a loss.
type Locker struct {
	mu      sync.Mutex // guards the rest
	leases  []*Lease   // of the callers inside: one writer, or readers
	writing bool       // a writer is inside
	writers int        // writers that wait to get in, and keep out later readers
	changed tasks.Signal
}

// Lock returns once the caller has a lease and is inside.
func (k *Locker) Lock(e *Engine, r Request) {
	r.logOutages, r.Withheld, r.Began = true, true, time.Now()
	for {
		l, err := e.Acquire(context.Background(), r)
		if err == nil {
			if k.enter(l, r.Shape) {
				return
			}
			continue
		}
		e.log(zap.ErrorLevel, "dsync: cannot lock; still waiting", zap.String("key", r.Key), zap.Error(err))
		done := e.ListWait(r)
		if errors.Is(err, ErrClosed) {
			time.Sleep(time.Hour) // not select{}, which the runtime may take for a deadlock
		}
		time.Sleep(time.Second)
		done()
	}
}

// TryLock reports whether the caller got a lease and is inside, without waiting.
func (k *Locker) TryLock(e *Engine, r Request) bool {
	r.Try, r.Withheld = true, true
	l, err := e.Acquire(context.Background(), r)
	if err != nil && !errors.Is(err, ErrBusy) {
		e.Guard(func() { e.Log.Error("dsync: cannot lock", zap.String("key", r.Key), zap.Error(err)) })
	}
	return err == nil && k.enter(l, r.Shape)
}

// enter lets the holder of l in, once those whose leases were lost have left.
// If it does not let the holder in, it releases l.
func (k *Locker) enter(l *Lease, s Shape) bool {
	write := s.Limit == 1
	k.mu.Lock()
	if write {
		k.writers++
	}
	for !s.Try && k.occupied(write) {
		changed := k.changed.Wait()
		k.mu.Unlock()
		<-changed
		k.mu.Lock()
	}
	entered := !k.occupied(write) && l.Deliver() == nil
	if entered {
		k.leases, k.writing = append(k.leases, l), write
	}
	if write {
		k.writers--
		k.changed.Fire()
	}
	k.mu.Unlock()
	if !entered {
		l.decline()
	}
	return entered
}

// occupied needs k.mu held.
func (k *Locker) occupied(write bool) bool {
	if write {
		return len(k.leases) > 0
	}
	return k.writing || k.writers > 0
}

// Unlock lets a writer or a reader out, and releases a lease.
func (k *Locker) Unlock(key string, write bool) {
	k.mu.Lock()
	if len(k.leases) == 0 || k.writing != write {
		k.mu.Unlock()
		unlock, lock := "RUnlock", "RLock"
		if write {
			unlock, lock = "Unlock", "Lock"
		}
		panic(fmt.Sprintf("dsync: %[1]s of key %[3]q, which this value does not hold through %[2]s; "+
			"keep the value that %[2]s was called on, and call %[1]s on that", unlock, lock, key))
	}
	// A reader does not say which lease is its own. Releasing a lost one first
	// keeps the other readers protected.
	i := 0
	if len(k.leases) > 1 {
		e := k.leases[0].engine
		e.mu.Lock()
		i = max(0, slices.IndexFunc(k.leases, func(l *Lease) bool { return l.lost != nil }))
		e.mu.Unlock()
	}
	l := k.leases[i]
	k.leases, k.writing = slices.Delete(k.leases, i, i+1), false
	k.changed.Fire()
	k.mu.Unlock()
	_ = l.Release() // a loss is logged, and any other failure ends in removal or expiry
}
