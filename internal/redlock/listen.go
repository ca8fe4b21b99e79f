package redlock

import (
	"context"

	"github.com/dsync-go/dsync/internal/redisstore"
)

// listen has notify called when a server announces a change on key. That only
// saves time: waiters and observers poll as well.
func (s *session) listen(key string, notify func()) (leave func()) {
	s.subscribe.Do(func() {
		for _, server := range s.servers {
			server.Tasks.Go(func() {
				server.Subscribe(s.life, redisstore.Subscription{Channel: s.cfg.Namespace + ":r", Confirm: s.subscribed, Handle: s.announce})
			})
		}
	})
	name := s.names.Of(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listeners[name] == nil {
		s.listeners[name] = make(redisstore.Listeners)
	}
	s.listeners[name][&notify] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.listeners[name], &notify); len(s.listeners[name]) == 0 {
			delete(s.listeners, name)
		}
	}
}

// subscribed wakes all listeners when a subscription is made, because they may
// have missed an announcement before it.
func (s *session) subscribed(confirmed bool) {
	if confirmed {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, listeners := range s.listeners {
			listeners.Notify()
		}
	}
}

func (s *session) announce(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[name].Notify()
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	defer s.listen(key, changed)()
	changed()
	<-ctx.Done()
	return ctx.Err()
}
