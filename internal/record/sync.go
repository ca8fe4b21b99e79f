package record

import (
	"context"
	"sync"
)

// A signal wakes all who wait for it. Its owner's mutex guards it.
type signal struct{ ch chan struct{} }

// next returns a channel that the next fire closes.
func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// A turn is a mutex that may be held during a request, so waiting for it takes a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }

// inParallel calls f for each item, 32 at a time, and returns one of the errors.
func inParallel[T any](items []T, f func(T) error) (err error) {
	var running sync.WaitGroup
	var first sync.Once
	room := make(chan struct{}, 32)
	for _, item := range items {
		room <- struct{}{}
		running.Go(func() {
			if failed := f(item); failed != nil {
				first.Do(func() { err = failed })
			}
			<-room
		})
	}
	running.Wait()
	return err
}
