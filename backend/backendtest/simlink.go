package backendtest

import (
	"context"
	"sync"
	"time"
)

type fault int

const (
	healthy fault = iota
	dropped
	severed
	losingReplies
	detaining
)

// A simLink makes the faults of a network around calls, for a store that is
// reached without one.
type simLink struct {
	mu       sync.Mutex // guards the fields below
	state    linkState
	detained []request
	waiting  map[*context.CancelFunc]struct{} // ends each Wait and Watch in progress
}

type linkState struct {
	fault   fault
	delay   time.Duration
	changed chan struct{} // closed when fault is next set
}

func newSimLink() *simLink {
	return &simLink{
		state:   linkState{changed: make(chan struct{})},
		waiting: make(map[*context.CancelFunc]struct{}),
	}
}

func (s *simLink) Drop()        { s.set(dropped) }
func (s *simLink) Cut()         { s.set(severed) }
func (s *simLink) LoseReplies() { s.set(losingReplies) }
func (s *simLink) Detain()      { s.set(detaining) }

func (s *simLink) Heal() {
	s.Delay(0)
	s.set(healthy)
}

func (s *simLink) Delay(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.delay = d
}

func (s *simLink) Detained() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.detained)
}

func (s *simLink) Deliver() {
	s.mu.Lock()
	late := s.detained
	s.detained = nil
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, send := range late {
		_ = send(ctx) // nobody is left to take the reply
	}
}

func (s *simLink) set(f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.state.changed)
	s.state.fault, s.state.changed = f, make(chan struct{})
	if f == severed {
		for cancel := range s.waiting {
			(*cancel)()
		}
	}
}

// carry takes a request to the store and its reply back.
func (s *simLink) carry(ctx context.Context, o op, send request) error {
	state, err := s.travel(ctx)
	if err != nil {
		return err
	}
	if state.fault == detaining {
		if o == opEnqueue || o == opRemove || o == opSetValue {
			s.mu.Lock()
			s.detained = append(s.detained, send)
			s.mu.Unlock()
		}
		return state.hang(ctx)
	}

	var reply error
	if o == opWait || o == opWatch {
		reply = s.interruptible(ctx, send)
	} else {
		reply = send(ctx)
	}
	if o == opOpen {
		return reply // a session that nobody hears of would never be closed
	}

	if state, err = s.travel(ctx); err != nil {
		return err
	}
	if state.fault == losingReplies {
		return state.hang(ctx)
	}
	return reply
}

// interruptible makes a request that a Cut ends.
func (s *simLink) interruptible(ctx context.Context, send request) error {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.waiting[&cancel] = struct{}{}
	s.mu.Unlock()
	err := send(inner)
	s.mu.Lock()
	delete(s.waiting, &cancel)
	s.mu.Unlock()
	if inner.Err() != nil && ctx.Err() == nil {
		return errInjected
	}
	return err
}

// travel takes as long as one direction does, and returns the link's state.
func (s *simLink) travel(ctx context.Context) (linkState, error) {
	for {
		s.mu.Lock()
		state := s.state
		s.mu.Unlock()
		switch {
		case state.fault == severed:
			return state, errInjected
		case state.fault == dropped:
			if err := state.hang(ctx); ctx.Err() != nil {
				return state, err
			}
		case state.delay > 0:
			select {
			case <-time.After(state.delay):
			case <-ctx.Done():
			}
			return state, ctx.Err()
		default:
			return state, nil
		}
	}
}

// hang waits for the fault to end, and returns the error of a call it ate.
func (s linkState) hang(ctx context.Context) error {
	select {
	case <-s.changed:
		return errInjected
	case <-ctx.Done():
		return ctx.Err()
	}
}
