package tasks

import "context"

// A Signal wakes those who wait for an event, and costs nothing while nobody
// does. Its owner's mutex guards it.
type Signal struct{ ch chan struct{} }

// Wait returns a channel that the next Fire closes.
func (s *Signal) Wait() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

// Fire wakes those who wait.
func (s *Signal) Fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// A Limit bounds how many goroutines do something at once, to its capacity.
type Limit chan struct{}

// Take waits for room, and fails if ctx ends first.
func (l Limit) Take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Give undoes a Take.
func (l Limit) Give() { <-l }
