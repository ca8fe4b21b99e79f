package dsync

import "context"

// A signal wakes those who wait for an event, and costs nothing while nobody
// does. Its owner's mutex guards it.
type signal struct{ ch chan struct{} }

// wait returns a channel that the next fire closes.
func (s *signal) wait() <-chan struct{} {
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

// awaitAll reports whether all the channels are closed by the time ctx ends.
func awaitAll(ctx context.Context, events []<-chan struct{}) bool {
	for _, event := range events {
		select {
		case <-event:
		case <-ctx.Done():
			select {
			case <-event:
			default:
				return false
			}
		}
	}
	return true
}

// slots bounds how many goroutines do something at once.
type slots chan struct{}

func (s slots) take(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) tryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) give() { <-s }
