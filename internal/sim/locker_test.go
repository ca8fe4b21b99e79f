package sim

import (
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

// A sharedLock is one value that all of a client's actors lock, as they would its
// namesake in package sync.
type sharedLock struct {
	writeLocker          // a Mutex or an RWMutex
	readers, writers int // guarded by the world's mutex
}

type writeLocker interface {
	sync.Locker
	TryLock() bool
}

func lockers(w *world) func(*actor) {
	key := w.lockKeys[0]
	locks := make(map[*client]*sharedLock)
	return func(a *actor) {
		var k *sharedLock
		w.locked(func() {
			if locks[a.client] == nil {
				ignored := dsync.WithMaxHold(pick(a.dice, 0, ms))
				locks[a.client] = &sharedLock{writeLocker: pick[writeLocker](a.dice, dsync.NewMutex(a.Client, key, ignored), dsync.NewRWMutex(a.Client, key, ignored))}
			}
			k = locks[a.client]
		})
		m, lock, try, unlock, inside := exclusive("Lock", blocks, key), k.Lock, k.TryLock, k.Unlock, &k.writers
		if rw, ok := k.writeLocker.(*dsync.RWMutex); ok && !a.dice.oneIn(3) {
			m, lock, try, unlock, inside = shared("RLock", blocks, key), rw.RLock, rw.TryRLock, rw.RUnlock, &k.readers
		}
		if a.stopAt == never && !a.dice.oneIn(3) { // Lock blocks for good on a closed client
			try = func() bool { lock(); return true }
		} else {
			m.name = "Try" + m.name
		}

		c := a.call(m, func(in args) error {
			if try() {
				in.record.hold(key, nil)
			}
			return nil
		})
		if len(c.holdings) == 0 {
			return
		}
		var clash bool
		w.locked(func() {
			*inside++
			clash = k.writers > 0 && k.readers+k.writers > 1
		})
		if clash {
			c.fail(syncMethods, c.ended, "returned while another goroutine had the same value locked")
		}
		time.Sleep(a.workTime())
		w.locked(func() { *inside-- })
		c.holdings[0].letGo(nil)
		defer func() {
			if p := recover(); p != nil {
				c.fail(syncMethods, w.now(), "was followed by an unlock that panicked: %v", p)
			}
			w.locked(func() { c.over = w.now() })
		}()
		new(outcome).of(func() error { unlock(); return nil })
	}
}
