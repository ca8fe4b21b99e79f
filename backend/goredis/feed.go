package goredis

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A feed is the one connection that has all of a pool's subscriptions. Redis does not say
// which channel an error is about, so any error ends the whole feed.
type feed struct {
	context.Context                         // ends with the feed, and has the cause
	end             context.CancelCauseFunc // does not block
	pubsub          *redis.PubSub
	read            sync.Once

	mu        sync.Mutex           // guards receivers, and is held while one is called
	receivers map[string]*receiver // by channel
}

type receiver struct {
	redisstore.Subscription
	dropped chan struct{} // the server has ended the subscription
}

func (c *client) Subscribe(ctx context.Context, s redisstore.Subscription) {
	for ctx.Err() == nil {
		err := c.receive(ctx, s)
		s.Confirm(false)
		c.notice(err)
		tasks.Sleep(ctx, redisstore.ResubscribePause(err))
	}
}

// receive subscribes once, and returns when that has ended.
func (c *client) receive(ctx context.Context, s redisstore.Subscription) error {
	addr, err := c.locate(ctx, "", s.Channel)
	if err != nil {
		return err
	}
	f, err := c.server(addr).feed()
	if err != nil {
		return err
	}
	subscribe, unsubscribe := f.pubsub.Subscribe, f.pubsub.Unsubscribe
	if c.Cluster() {
		subscribe, unsubscribe = f.pubsub.SSubscribe, f.pubsub.SUnsubscribe
	}
	r := &receiver{s, make(chan struct{}, 1)}
	f.join(r)
	if f.request(subscribe, s.Channel) {
		f.read.Do(func() { c.life.Tasks.Go(f.deliver) })
	}
	select {
	case <-ctx.Done():
	case <-f.Done():
	case <-r.dropped:
	}
	if f.leave(r) && ctx.Err() != nil {
		f.request(unsubscribe, s.Channel)
	}
	return context.Cause(f)
}

// feed returns the feed of the server's pool, making a new one if need be.
func (s *server) feed() (*feed, error) {
	p, err := s.borrow()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	f := p.feed
	fresh := f == nil || f.Err() != nil
	if fresh {
		f = &feed{pubsub: p.Subscribe(s.life), receivers: make(map[string]*receiver)}
		f.Context, f.end = context.WithCancelCause(s.life)
		if p.feed = f; p != s.pool { // it has just been retired
			f.end(nil)
		}
	}
	s.mu.Unlock()
	if !fresh {
		s.giveBack(p)
		return f, nil
	}
	s.life.Tasks.Go(func() {
		<-f.Done()
		f.pubsub.Close()
		s.giveBack(p)
	})
	return f, nil
}

// request subscribes or unsubscribes, connecting first if need be. It does not wait
// for the server's answer, and reports whether the feed is still alive.
func (f *feed) request(send func(context.Context, ...string) error, channel string) bool {
	ctx, cancel := context.WithTimeout(f, mostPatience)
	defer cancel()
	if err := send(ctx, channel); err != nil {
		f.end(translate(err))
	}
	return f.Err() == nil
}

func (f *feed) join(r *receiver) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.receivers[r.Channel]; old != nil {
		tasks.Nudge(old.dropped)
	}
	f.receivers[r.Channel] = r
}

// leave reports whether r was still its channel's receiver.
func (f *feed) leave(r *receiver) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.receivers[r.Channel] == r
	if current {
		delete(f.receivers, r.Channel)
	}
	return current
}

// deliver reads the connection until it fails.
func (f *feed) deliver() {
	// A read ignores a cancellation, but a dial does not. So this stops go-redis from
	// reconnecting by itself, which would hide that messages were missed.
	noRedial, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		event, err := f.pubsub.Receive(noRedial)
		if err != nil {
			f.end(translate(err))
			return
		}
		f.mu.Lock()
		switch event := event.(type) {
		case *redis.Message:
			if r := f.receivers[event.Channel]; r != nil {
				r.Handle(event.Payload)
			}
		case *redis.Subscription:
			if r := f.receivers[event.Channel]; r != nil && (event.Kind == "subscribe" || event.Kind == "ssubscribe") {
				r.Confirm(true)
			} else if r != nil {
				tasks.Nudge(r.dropped)
			}
		}
		f.mu.Unlock()
	}
}
