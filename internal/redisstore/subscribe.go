package redisstore

import (
	"context"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// UnsubscribeTimeout is how long a [Client] may take to end a subscription.
const UnsubscribeTimeout = 100 * time.Millisecond

// A Subscription is a channel to listen to. On a cluster it is a shard channel. The
// callbacks must not block, because they may run on a connection's reader.
type Subscription struct {
	Channel string
	Confirm func(bool)   // called when the subscription is made or broken
	Handle  func(string) // called with each message

	// Vital says that the subscription is worth a connection of its own, if it
	// keeps failing on a shared one.
	Vital bool
}

// ResubscribePause is how long to wait after a subscription has ended with err. It
// ends with no error when its slot moves, or when someone who shares the
// connection unsubscribes.
func ResubscribePause(err error) time.Duration {
	switch {
	case err == nil:
		return 20 * time.Millisecond
	case backend.IsPermanent(Classify(err)): // no right to the channel
		return 10 * time.Second
	}
	return 100 * time.Millisecond
}

// Subscribe keeps a subscription until ctx ends.
func (c *Conn) Subscribe(ctx context.Context, s Subscription) { c.client.Subscribe(ctx, s) }

// Listeners is a set of callbacks that want to hear of messages.
type Listeners map[*func()]struct{}

// Notify calls each of them.
func (l Listeners) Notify() {
	for notify := range l {
		(*notify)()
	}
}
