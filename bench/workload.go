package main

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"time"

	"golang.org/x/sys/unix"
)

type workload struct {
	name                string
	clients, goroutines int // goroutines of each client
	ownKeys             bool
	permits             int // the size of a semaphore; 0 for a mutex
	hold                time.Duration
}

func newKey() string { return rand.Text()[:10] }

// crowded reports whether so many goroutines share a key that a lock needs a long time to settle.
func (w workload) crowded() bool { return !w.ownKeys && w.clients*w.goroutines > 16 }

// NextBackoff is the delay between the tries of a lock that polls. A short one finds a free key
// soonest, but a crowd that polls so often starves the holder. The long one is the 100 ms of
// redislock's example, with jitter so that the crowd does not retry all at once.
func (w workload) NextBackoff() time.Duration {
	if w.crowded() {
		return 50*time.Millisecond + mathrand.N(100*time.Millisecond)
	}
	return time.Millisecond
}

// work holds for the same time whatever the lock. time.Sleep would not: it rounds up
// to a millisecond anew whenever the process hears from the network.
func (w workload) work() {
	for end := time.Now().Add(w.hold); w.hold > 0 && time.Until(end) > 0; {
		if w.hold >= time.Millisecond { // a shorter one is below the kernel's slack, and spins
			rest := unix.NsecToTimeval(time.Until(end).Nanoseconds() + 1000)
			_, _ = unix.Select(0, nil, nil, nil, &rest) // if interrupted, the loop goes on
		}
	}
}
