package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// A relay passes signals on to the child. While there is none, they end the wait.
type relay struct {
	mu    sync.Mutex // guards child
	child *child
}

// newRelay returns a context that ends, with an exit as its cause, when dsync
// should start no further child.
func newRelay() (context.Context, *relay) {
	ctx, cancel := context.WithCancelCause(context.Background())
	r, caught := new(relay), make(chan os.Signal, 16)
	for _, sig := range slices.Concat(endingSignals, otherSignals) {
		if !signal.Ignored(sig) { // as under nohup, which the child must inherit
			signal.Notify(caught, sig)
		}
	}
	go func() {
		for sig := range caught {
			r.mu.Lock()
			if sig == os.Interrupt || sig == syscall.SIGTERM || r.child == nil && slices.Contains(endingSignals, sig) {
				cancel(exit{code: exitSignal + int(sig.(syscall.Signal))})
			}
			if r.child != nil {
				r.child.forward(sig.(syscall.Signal))
			}
			r.mu.Unlock()
		}
	}()
	return ctx, r
}

// start calls start unless ctx has ended, so that no signal falls in between.
func (r *relay) start(ctx context.Context, start func() (*child, error)) (_ *child, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err = context.Cause(ctx); err == nil {
		r.child, err = start()
	}
	return r.child, err
}

func (r *relay) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.child = nil
}
