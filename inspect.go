package dsync

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// Unlimited is the Limit of a reader's [Claim].
const Unlimited = backend.Unlimited

// A Claim is a holder of a key or a waiter for it, as [Client.Inspect] saw it.
type Claim struct {
	Owner  string // see [WithOwner]
	Value  string // given to [Election.Campaign] or [Group.Join]
	Weight int64  // how many permits it takes; 1 for a mutex
	Limit  int64  // the semaphore's size; 1 for a mutex, and [Unlimited] for a reader
	Held   bool   // false while it waits

	// Token is the claim's first fencing token. Hand-offs (see [WithHandoff]) use the
	// numbers after it.
	Token Token

	// Since is when the claim joined the queue, by the store's clock or its
	// owner's. It is zero if the store does not know.
	Since time.Time

	// Expires is when the store will drop the claim unless its owner renews it, by
	// this process's clock. A live owner keeps it more than half a TTL away. It is
	// zero if the store does not say. On etcd it is set for the first 64 clients.
	Expires time.Time
}

// Ping checks that the store answers. Like Inspect and Evict, it returns
// [ErrUnavailable] if it gets no answer within two seconds.
func (c *Client) Ping(ctx context.Context) error {
	return c.engine.Ping(ctx)
}

// StoreInfo describes a store to its operator.
type StoreInfo struct {
	Store      string        // the product, such as "Redis"
	Version    string        // the server's; empty if it will not say
	TTL        time.Duration // the TTL that the store grants, which may differ from [WithTTL]
	Guarantees []string      // what holds on this store and what can be lost
	Warnings   []string      // settings found unsafe, each with its remedy
}

// Describe asks the store about itself.
func (c *Client) Describe(ctx context.Context) (StoreInfo, error) {
	d, err := c.engine.Describe(ctx)
	return StoreInfo{d.Store, d.Version, d.TTL, d.Guarantees, d.Warnings}, err
}

// Keys yields, in sorted order, the keys that start with prefix and have a
// holder or a waiter. It stops after yielding an error.
func (c *Client) Keys(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		keys, err := c.keys(ctx, prefix)
		if err != nil {
			yield("", err)
			return
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (c *Client) keys(ctx context.Context, prefix string) ([]string, error) {
	if len(prefix) > maxKey {
		return nil, checkKey(prefix)
	}
	return c.engine.Keys(ctx, prefix)
}

// Inspect returns the claims on key in queue order, holders first. It shows only the
// first few waiters of each client. The rest wait in that client's memory, and the
// store does not know of them.
func (c *Client) Inspect(ctx context.Context, key string) ([]Claim, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	queue, err := c.engine.Queue(ctx, key)
	if err != nil {
		return nil, err
	}
	granted := backend.Granted(queue)
	claims := make([]Claim, len(queue))
	for i, e := range queue {
		claims[i] = Claim{
			Owner: e.Owner, Value: e.Value, Weight: e.Weight, Limit: e.Limit,
			Held: i < granted, Token: Token(engine.Token(e.Seq, 0)), Since: e.Since, Expires: e.Expires,
		}
	}
	return claims, nil
}

// Evict removes the claim that issued t, and returns [ErrStaleToken] if that claim
// has left the queue. An evicted waiter joins again at the tail.
//
// Evict removes a claim, not one lease. Within a client, a claim can pass from
// goroutine to goroutine (see [WithHandoff]). If the lease with token t has been
// released and its claim handed on, Evict ends the lease of the next holder.
//
// The next waiter can get the key before the evicted holder knows. If that holder can
// reach the store, it finds out within half a TTL. Until then both may be working, and
// only fencing protects the resource.
func (c *Client) Evict(ctx context.Context, key string, t Token) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if t < 1 {
		return fmt.Errorf("%w: key %q: token %d is not positive", ErrInvalid, key, t)
	}
	return c.engine.Evict(ctx, key, int64(t))
}
