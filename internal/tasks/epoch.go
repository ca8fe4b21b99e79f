package tasks

import (
	"context"
	"sync"
)

// An Epoch ends the work that is under way, and not what starts afterwards.
type Epoch struct {
	parent context.Context

	mu  sync.Mutex // guards the rest
	ctx context.Context
	end context.CancelFunc
}

// NewEpoch returns an Epoch whose contexts also end with parent.
func NewEpoch(parent context.Context) *Epoch { return &Epoch{parent: parent} }

// Context returns a context that the next End ends.
func (e *Epoch) Context() context.Context {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx == nil {
		e.ctx, e.end = context.WithCancel(e.parent)
	}
	return e.ctx
}

// End ends the contexts that have been handed out.
func (e *Epoch) End() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx != nil {
		e.end()
		e.ctx = nil
	}
}
