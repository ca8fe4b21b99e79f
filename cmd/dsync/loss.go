package main

import (
	"sync"

	"github.com/dsync-go/dsync"
)

// A lossWatch tells of the loss of one lease at a time. The lease's context cannot do
// that once a preemption has ended it.
type lossWatch struct {
	mu    sync.Mutex // guards the rest
	lease *dsync.Lease
	lost  chan error
}

// watch returns a channel that gets the error if l is lost from now on.
func (w *lossWatch) watch(l *dsync.Lease) <-chan error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lease, w.lost = l, make(chan error, 1)
	return w.lost
}

// report is the client's WithOnLost callback.
func (w *lossWatch) report(l *dsync.Lease, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l == w.lease {
		w.lost <- err
		w.lease = nil
	}
}
