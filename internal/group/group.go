// Package group builds on shared claims: a group that says who is alive, a seat that
// dsync keeps in a group for itself, and elections by priority.
package group

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// A Member is the public type of the same name.
type Member struct {
	Value, Owner string
	Token        int64
}

// MemberOf returns the member that a claim stands for.
func MemberOf(e backend.Entry) Member { return Member{e.Value, e.Owner, engine.Token(e.Seq, 0)} }

// Shape returns the shape of a member's claim.
func Shape(value string) engine.Shape {
	s := engine.Shared
	s.Value, s.Member = value, true
	return s
}

// Derive returns a key that dsync uses on behalf of key.
func Derive(kind, key, part string) string {
	return fmt.Sprintf("dsync.%s/%x/%s", kind, sha256.Sum256([]byte(key)), part)
}

// read returns the request that lists a group's members, oldest first.
func read(key string) func(context.Context, *engine.Session) ([]Member, error) {
	return func(ctx context.Context, s *engine.Session) (members []Member, _ error) {
		queue, err := s.Queue(backend.WithoutExpires(ctx), key)
		for _, e := range queue[:backend.Granted(queue)] {
			if e.Limit == backend.Unlimited {
				members = append(members, MemberOf(e))
			}
		}
		return members, err
	}
}

// Members lists a group's members, oldest first.
func Members(ctx context.Context, e *engine.Engine, key string) ([]Member, error) {
	return engine.AskKey(ctx, e, key, read(key))
}

// Observe yields a group's members, and then each change. It reads the group once in each
// period if the store announces nothing.
func Observe(ctx context.Context, e *engine.Engine, key string, period time.Duration) iter.Seq2[[]Member, error] {
	return engine.Observe(ctx, e, key, period, func() ([]Member, error) { return Members(ctx, e, key) }, slices.Equal[[]Member])
}
