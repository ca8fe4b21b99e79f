package dsync

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// Unlimited is the Limit of a reader's [Claim].
const Unlimited = backend.Unlimited

// A Claim is a holder of a key or a waiter for it, as [Client.Inspect] saw it.
type Claim struct {
	Owner  string // see [WithOwner]
	Value  string // a candidate's
	Weight int64
	Limit  int64
	Held   bool

	// Token is that of the first lease that the claim has given or will give.
	Token Token

	// Since is when the claim joined the queue, by the store's clock or its
	// owner's. It is zero if the store does not know.
	Since time.Time
}

// Ping checks that the store answers. Like Inspect and Evict, it returns
// [ErrUnavailable] if it gets no answer within two seconds.
func (c *Client) Ping(ctx context.Context) error {
	_, err := ask(ctx, c, "ping", answerTimeout, func(ctx context.Context, s *session) ([]backend.Entry, error) {
		return s.Queue(ctx, "dsync.ping")
	})
	return err
}

// StoreInfo describes a store to its operator.
type StoreInfo struct {
	Store      string        // the product, such as "Redis"
	Version    string        // the server's; empty if it will not say
	TTL        time.Duration // what leases can count on, which may not be what was asked
	Guarantees []string      // what holds on this store and what can be lost
	Warnings   []string      // settings found unsafe, each with its remedy
}

// Describe asks the store about itself.
func (c *Client) Describe(ctx context.Context) (StoreInfo, error) {
	return ask(ctx, c, "describing the store", openTimeout, func(ctx context.Context, s *session) (StoreInfo, error) {
		info, err := s.Describe(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil && s.sent.IsZero() {
			err = errNoAnswer // to the first renewal, which tells the TTL
		}
		return StoreInfo{info.Store, info.Version, s.ttl, info.Guarantees, info.Warnings}, err
	})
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
	// Listing a large store takes long, so its time limit cannot be what
	// notices an outage.
	if err := c.Ping(ctx); err != nil {
		return nil, err
	}
	return ask(ctx, c, "listing keys", 10*time.Minute, func(ctx context.Context, s *session) ([]string, error) {
		return s.Keys(ctx, prefix)
	})
}

// Inspect returns the claims on key in queue order, holders first. Of each
// client's waiters it shows only the first few: the rest wait in that client.
func (c *Client) Inspect(ctx context.Context, key string) ([]Claim, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	queue, err := ask(ctx, c, keyName(key), answerTimeout, func(ctx context.Context, s *session) ([]backend.Entry, error) {
		return s.Queue(ctx, key)
	})
	if err != nil {
		return nil, err
	}
	granted := backend.Granted(queue)
	claims := make([]Claim, len(queue))
	for i, e := range queue {
		claims[i] = Claim{
			Owner: e.Owner, Value: e.Value, Weight: e.Weight, Limit: e.Limit,
			Held: i < granted, Token: newToken(e.Seq, 0), Since: e.Since,
		}
	}
	return claims, nil
}

// Evict ends the claim under which t was issued, whichever lease it has been
// handed on to, and returns [ErrStaleToken] if there is none. An evicted waiter
// rejoins at the tail.
//
// A successor can be granted before the victim knows, which takes up to half a
// TTL if it is reachable. Until then only fencing keeps the two apart.
func (c *Client) Evict(ctx context.Context, key string, t Token) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if t < 1 {
		return fmt.Errorf("%w: key %q: token %d is not positive", ErrInvalid, key, t)
	}
	attempts := 0
	found, err := ask(ctx, c, keyName(key), answerTimeout, func(ctx context.Context, s *session) (bool, error) {
		if t.seq() == 0 {
			return false, nil // no claim has that number, and to a backend it means none
		}
		attempts++
		err := s.Evict(ctx, key, t.seq())
		if errors.Is(err, backend.ErrGone) {
			return attempts > 1, nil // an attempt whose reply was lost may have done it
		}
		return true, err
	})
	if err == nil && !found {
		return fmt.Errorf("%w: key %q has no claim with token %d", ErrStaleToken, key, t)
	}
	return err
}
