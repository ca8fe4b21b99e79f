package dsync

import (
	"context"
	"iter"

	"github.com/dsync-go/dsync/internal/group"
)

// A Group says who is alive: it lists those who have joined and not left, each with a
// value. A member that crashes stays on the list for about one TTL.
//
// Members are readers of the key, so a [Mutex] on the same key would keep them out.
// A Group must be made by [NewGroup], and is safe for concurrent use.
type Group struct{ target }

// A Member is one member of a [Group], or the owner of one of [Shards].
type Member struct {
	Value string // what it joined with, or last gave to [Lease.SetValue]
	Owner string // see [WithOwner]
	Token Token  // of its lease, which tells apart members with one Owner
}

// NewGroup returns the Group for key. It does no I/O and there is nothing to close.
func NewGroup(c *Client, key string, opts ...Option) *Group {
	g := new(Group)
	g.init(c, "group", key, opts)
	return g
}

// Join adds a member with value, which is at most 4 KiB. Releasing the lease leaves the
// group. If the lease is lost, the member is no longer listed, and has to join again.
func (g *Group) Join(ctx context.Context, value string) (*Lease, error) {
	if err := checkValue(g.key, value); err != nil {
		return nil, err
	}
	return g.acquire(ctx, group.Shape(value))
}

// Members asks the store for the members, oldest first.
func (g *Group) Members(ctx context.Context) ([]Member, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	members, err := group.Members(ctx, g.client.engine, g.key)
	return publicMembers(members), err
}

// Observe yields the members now, and again whenever one joins, leaves or sets its
// value. A slow reader gets the latest list, and may miss others.
//
// If the store stops answering, Observe yields [ErrUnavailable] once, and later
// goes on with the current list. It ends when ctx ends, when the client shuts
// down, or after it has yielded an error that a retry cannot fix.
func (g *Group) Observe(ctx context.Context) iter.Seq2[[]Member, error] {
	return func(yield func([]Member, error) bool) {
		if err := g.check(); err != nil {
			yield(nil, err)
			return
		}
		for members, err := range group.Observe(ctx, g.client.engine, g.key, g.client.engine.ObservePeriod()) {
			if !yield(publicMembers(members), err) {
				return
			}
		}
	}
}

func publicMembers(members []group.Member) (all []Member) {
	for _, m := range members {
		all = append(all, Member{m.Value, m.Owner, Token(m.Token)})
	}
	return all
}
