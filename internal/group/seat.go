package group

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/tasks"
)

const (
	// readPeriod is how often a seat reads a group that announces no change.
	readPeriod = time.Second

	// Every member reads the whole group after each change. So after a change a seat rests
	// for this long for each member, which keeps the store's load in proportion to the group.
	restPerMember = 2 * time.Millisecond

	// checkPeriod is how long a seat waits to see its own value before it writes that again.
	// It allows for a rest and a read.
	checkPeriod = 3 * readPeriod

	// gatherTime lets the changes to a value that come together go in one write.
	gatherTime = 20 * time.Millisecond
)

// A Seat is a membership that dsync keeps for itself. It follows the group, and joins
// again whenever it has been lost.
type Seat struct {
	engine  *engine.Engine
	key     string
	stop    context.CancelFunc
	running sync.WaitGroup
	edited  chan struct{} // has an element if value may differ from the store's

	mu      sync.Mutex    // guards the rest
	lease   *engine.Lease // the latest
	value   string
	view    View
	err     error // why the seat no longer follows the group
	changed tasks.Signal
}

// A View is a group as one of its members last read it.
type View struct {
	Members []Member // oldest first
	Self    int      // the seat's own index in Members
	lease   *engine.Lease
}

// Current reports whether the seat is still the member that v shows it as.
func (v View) Current() bool { return v.lease != nil && v.lease.Err() == nil }

// Take joins the group at key with value, and reads it. It waits for the store as a call
// with the request r would. The caller must leave the seat.
func Take(ctx context.Context, e *engine.Engine, r engine.Request, key, value string) (s *Seat, _ error) {
	join := engine.Request{Shape: Shape(value), Key: key, By: r.By}
	join.Try = r.Try
	l, err := e.AcquireUnreported(ctx, join)
	if err != nil {
		return nil, err
	}
	defer func() {
		if s == nil { // also if a method of ctx panics
			e.ReleaseUnused(ctx, l)
		}
	}()
	members, err := engine.AskPatiently(ctx, e, r, read(key))
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(e.Life())
	s = &Seat{engine: e, key: key, stop: stop, edited: make(chan struct{}, 1), lease: l, value: value}
	s.show(l, members)
	s.running.Go(func() { s.fail(s.follow(life, l)) })
	s.running.Go(func() { s.fail(s.publish(life)) })
	return s, nil
}

// Leave gives the seat up. It waits for the store only until ctx ends.
func (s *Seat) Leave(ctx context.Context) {
	s.stop()
	s.running.Wait()
	s.engine.ReleaseUnused(ctx, s.lease)
}

// View returns the latest view, and a channel that is closed when there is another. The
// error is ErrClosed, or one that a retry cannot fix.
func (s *Seat) View() (_ View, changed <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view, s.changed.Wait(), s.err
}

// Await returns nil once ok accepts a view, unless ctx ends or the seat fails first.
func (s *Seat) Await(ctx context.Context, ok func(View) bool) error {
	for {
		v, changed, err := s.View()
		if err != nil || ok(v) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Set changes the seat's value in the background.
func (s *Seat) Set(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value != s.value {
		s.value = value
		tasks.Nudge(s.edited)
	}
}

func (s *Seat) latest() (*engine.Lease, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lease, s.value
}

// show makes members the view, if l is among them. Otherwise the view is empty.
func (s *Seat) show(l *engine.Lease, members []Member) {
	var v View
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Token == l.Token() }); i >= 0 {
		v = View{members, i, l}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = v
	s.changed.Fire()
}

// fail records why one of the seat's goroutines has ended. Shutdown can end them in
// several ways, and all count as ErrClosed.
func (s *Seat) fail(err error) {
	if s.engine.Closing().Err() != nil {
		err = engine.ErrClosed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		s.changed.Fire()
	}
}

// follow shows each change of the group, and replaces l when it is lost.
func (s *Seat) follow(life context.Context, l *engine.Lease) error {
	for {
		if err := s.watch(life, l); !errors.Is(err, engine.ErrLost) {
			return err
		}
		s.show(l, nil)
		s.engine.ReleaseUnused(life, l) // first, so that the others do not count this member twice
		_, value := s.latest()
		var err error
		if l, err = s.engine.AcquireUnreported(life, engine.Request{Shape: Shape(value), Key: s.key}); err != nil {
			return err
		}
		s.mu.Lock()
		if s.lease = l; s.value != value {
			tasks.Nudge(s.edited)
		}
		s.mu.Unlock()
	}
}

// watch shows each change of the group for as long as l lasts.
func (s *Seat) watch(life context.Context, l *engine.Lease) error {
	ctx, cancel := engine.Bind(life, l)
	defer cancel(nil)
	for members, err := range Observe(ctx, s.engine, s.key, readPeriod) {
		if err == nil {
			s.show(l, members)
			tasks.Sleep(ctx, min(time.Duration(len(members))*restPerMember, readPeriod))
		} else if !errors.Is(err, engine.ErrUnavailable) {
			return err
		}
	}
	return context.Cause(ctx)
}

// outdated reports whether the view shows the seat with another value than its own.
func (s *Seat) outdated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.lease != nil && s.view.Members[s.view.Self].Value != s.value
}

// publish writes the value whenever it has changed, and again if the store has lost the
// write, as it can in a failover.
func (s *Seat) publish(life context.Context) error {
	for {
		select {
		case <-s.edited:
		case <-time.After(checkPeriod):
			if !s.outdated() {
				continue
			}
		case <-life.Done():
			return life.Err()
		}
		tasks.Sleep(life, gatherTime)
		select {
		case <-s.edited: // the write below covers it
		default:
		}
		l, value := s.latest()
		switch err := l.SetValue(life, value); {
		case errors.Is(err, engine.ErrUnavailable):
			tasks.Nudge(s.edited)
		case errors.Is(err, engine.ErrLost), errors.Is(err, engine.ErrReleased): // follow joins again with the value
		case err != nil:
			return err
		}
	}
}
