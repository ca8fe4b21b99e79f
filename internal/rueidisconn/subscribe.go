package rueidisconn

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/redisstore"
	"github.com/dsync-go/dsync/internal/tasks"
)

// Subscribe keeps a subscription until ctx ends, on the connection that requests use.
//
// If a vital subscription keeps failing on a server that answers, Subscribe moves
// to a connection of its own. Under RESP2, rueidis subscribes on a second
// connection, and replaces that only with the first.
func (c *Client) Subscribe(ctx context.Context, s redisstore.Subscription) {
	client := c.client
	subscribe, unsubscribe := client.B().Subscribe().Channel(s.Channel).Build().Pin(), client.B().Unsubscribe().Channel(s.Channel).Build()
	if c.cluster {
		subscribe, unsubscribe = client.B().Ssubscribe().Channel(s.Channel).Build().Pin(), client.B().Sunsubscribe().Channel(s.Channel).Build()
	}
	hooked := rueidis.WithOnSubscriptionHook(ctx, func(event rueidis.PubSubSubscription) {
		s.Confirm(event.Kind == "subscribe" || event.Kind == "ssubscribe")
	})
	receive := func(m rueidis.PubSubMessage) { s.Handle(m.Message) }

	for broken := 0; ctx.Err() == nil; {
		var err error
		if broken < 2 {
			err = client.Receive(hooked, subscribe, receive)
		} else {
			own, _ := client.Dedicate()
			err = own.Receive(hooked, subscribe, receive)
			own.Close()
		}
		s.Confirm(false)
		if err = translate(err); err != nil && !backend.IsPermanent(redisstore.Classify(err)) {
			c.answered.Store(0) // the connection may have broken; see Do
			if broken++; !s.Vital || c.cluster || client.Do(ctx, client.B().Ping().Build()).Error() != nil {
				broken = 0
			}
		}
		tasks.Sleep(ctx, redisstore.ResubscribePause(err))
	}

	// Cancelling Receive leaves the server subscribed.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisstore.UnsubscribeTimeout)
	defer cancel()
	client.Do(ctx, unsubscribe)
}
