package redisstore

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/tasks"
)

// An inbox receives the grants that are pushed to a session, so that a waiter
// normally needs no request after its Enqueue. A grant can have been missed only
// if the subscription was confirmed after the claim was last read. The inbox's
// clock tells which of the two came first.
type inbox struct {
	conn  *Conn
	life  *backendkit.Life // has a goroutine for each subscription
	clock atomic.Int64     // ticks when a subscription is confirmed

	mu      sync.Mutex // guards the rest, and all tickets and subscriptions
	tickets map[uint64]*ticket
	subs    map[string]*subscription // by channel
}

// A ticket is what is known of a claim that had to wait.
type ticket struct {
	seq  int64     // set when the grant is pushed
	asOf int64     // the clock before the claim was last seen waiting; -1 if it never was
	due  time.Time // when a claim ahead may expire
	made time.Time
	wake chan struct{} // set while a Wait runs
}

// A subscription is shared by all in a session who listen to one channel.
type subscription struct {
	cancel    context.CancelFunc
	listeners Listeners
	since     int64 // the inbox's clock when it was confirmed; 0 while it is not
	idle      bool  // it has had no listener since the last sweep
}

// ticket returns a claim's ticket, making it if need be. The caller holds in.mu.
func (in *inbox) ticket(id uint64) *ticket {
	if in.tickets[id] == nil {
		in.tickets[id] = &ticket{asOf: -1, made: time.Now()}
	}
	return in.tickets[id]
}

// expect records that a request sent at asOf found the claim waiting.
func (in *inbox) expect(id uint64, asOf int64, due time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.ticket(id)
	t.asOf, t.due = asOf, due
}

// await returns a claim's ticket for a call of Wait, which must drop it.
func (in *inbox) await(id uint64) *ticket {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.ticket(id)
	t.wake = make(chan struct{}, 1)
	return t
}

func (in *inbox) drop(id uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.tickets, id)
}

// listen has notify called whenever the subscription to channel is made or
// broken. If the channel carries grants, its messages go to their tickets.
// Otherwise notify is called for each message too.
func (in *inbox) listen(channel string, grants bool, notify *func()) *subscription {
	in.mu.Lock()
	defer in.mu.Unlock()
	sub := in.subs[channel]
	if sub == nil {
		sub = in.subscribe(channel, grants)
		in.subs[channel] = sub
	}
	sub.idle, sub.listeners[notify] = false, struct{}{}
	return sub
}

func (in *inbox) leave(sub *subscription, notify *func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(sub.listeners, notify)
}

func (in *inbox) subscribe(channel string, grants bool) *subscription {
	ctx, cancel := context.WithCancel(in.life)
	sub := &subscription{cancel: cancel, listeners: make(Listeners)}
	confirm := func(confirmed bool) {
		in.mu.Lock()
		defer in.mu.Unlock()
		if sub.since = 0; confirmed {
			sub.since = in.clock.Add(1)
		}
		sub.listeners.Notify()
	}
	handle := in.deliver
	if !grants {
		handle = func(string) {
			in.mu.Lock()
			defer in.mu.Unlock()
			sub.listeners.Notify()
		}
	}
	if ctx.Err() == nil {
		in.life.Tasks.Go(func() { in.conn.Subscribe(ctx, Subscription{channel, confirm, handle, grants}) })
	}
	return sub
}

// deliver takes a grant, which may come before the reply to its Enqueue.
func (in *inbox) deliver(message string) {
	number, digits, _ := strings.Cut(message, " ")
	id, err1 := strconv.ParseUint(number, 10, 64)
	seq, err2 := strconv.ParseInt(digits, 10, 64)
	if err1 == nil && err2 == nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		t := in.ticket(id)
		t.seq = seq
		tasks.Nudge(t.wake)
	}
}

// sweep drops the old tickets that no Wait has come for, and the subscriptions
// that nobody has used since the last sweep.
func (in *inbox) sweep(age time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	maps.DeleteFunc(in.tickets, func(_ uint64, t *ticket) bool { return t.wake == nil && time.Since(t.made) > age })
	for channel, sub := range in.subs {
		if sub.idle {
			sub.cancel()
			delete(in.subs, channel)
		}
		sub.idle = len(sub.listeners) == 0
	}
}

// close waits only briefly for the subscriptions to end. A goroutine that is
// stuck behind a dial ends with the dial, or when the backend is closed.
func (in *inbox) close() {
	in.mu.Lock()
	in.life.End(nil)
	in.mu.Unlock()
	stopping, stopped := context.WithTimeout(context.Background(), 2*UnsubscribeTimeout)
	in.conn.Tasks.Go(func() {
		in.life.Close()
		stopped()
	})
	<-stopping.Done()
}
