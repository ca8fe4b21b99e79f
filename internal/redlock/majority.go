package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

const (
	// straggle is the time limit for a request that outlives its call, because
	// a majority answered without its server.
	straggle = 2 * time.Second

	// If a majority has answered and the outcome is still open, the other
	// servers get three times as long as that took, and at least leastGrace.
	leastGrace = 30 * time.Millisecond
)

func (s *session) majority() int { return len(s.servers)/2 + 1 }

// lanes keeps a claim's requests to each server in order, although calls do not
// wait for them all. Each element is closed when the latest request to its
// server has ended.
type lanes []chan struct{}

// Whether a poll waits for the last servers for as long as its context allows.
const hurried, patient = false, true

// poll sends a request to every server at once. It returns the answers so far
// when settled says that they are enough, or when a majority has answered and
// the time for the others is up. It fails unless a majority answers.
func poll[T any](ctx context.Context, s *session, order lanes, patient bool, request func(context.Context, *redisstore.Conn) (T, error), settled func([]T) bool) ([]T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	began, answers := time.Now(), make(chan backendkit.Result[T], len(s.servers))
	deadline, _ := ctx.Deadline()
	for _, server := range s.servers {
		send(s, order, server, max(straggle, time.Until(deadline)), request, answers)
	}

	var values []T
	var trouble, refusal error
	var grace <-chan time.Time
	failed, refused, spare := 0, 0, len(s.servers)-s.majority()
	for len(values)+failed < len(s.servers) && refused <= spare && (failed <= spare || refused > 0) {
		select {
		case a := <-answers:
			if a.Err == nil {
				values = append(values, a.Value)
			} else if failed++; backend.IsPermanent(a.Err) {
				refused, refusal = refused+1, a.Err
			} else {
				trouble = worse(trouble, a.Err)
			}
		case <-grace:
			return values, nil
		case <-ctx.Done():
			if len(values) >= s.majority() {
				return values, nil
			}
			return nil, ctx.Err()
		}
		if len(values) >= s.majority() && settled(values) {
			return values, nil
		}
		if len(values) == s.majority() && grace == nil && !patient {
			grace = time.After(max(leastGrace, 3*time.Since(began)))
		}
	}
	switch {
	case len(values) >= s.majority():
		return values, nil
	case refused > spare:
		return nil, refusal
	}
	return nil, fmt.Errorf("%d of %d servers failed: %s", failed, len(s.servers), cmp.Or(trouble, refusal).Error())
}

// send makes a request of one server in the background, and puts the outcome in
// answers. If order is not nil, the request first waits for the one before it.
func send[T any](s *session, order lanes, server *redisstore.Conn, timeout time.Duration, request func(context.Context, *redisstore.Conn) (T, error), answers chan<- backendkit.Result[T]) {
	before, done := s.follow(order, slices.Index(s.servers, server))
	server.Tasks.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(s.life, timeout)
		defer cancel()
		if before != nil {
			<-before
		}
		value, err := request(ctx, server)
		answers <- backendkit.Result[T]{Value: value, Err: err}
	})
}

// follow gives a request the next place in a server's lane.
func (s *session) follow(order lanes, server int) (before, done chan struct{}) {
	done = make(chan struct{})
	if order != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		before, order[server] = order[server], done
	}
	return before, done
}

// A ballot asks one server a question. The answer is positive for yes.
type ballot func(context.Context, *redisstore.Conn) (int64, error)

// script returns the ballot that calls a script on key.
func (s *session) script(script redisstore.Script, key string, args ...string) ballot {
	return func(ctx context.Context, server *redisstore.Conn) (int64, error) {
		return server.EvalInt(ctx, script, s.names.Of(key), args...)
	}
}

// tally polls the servers until a majority has said yes, or no longer can.
func (s *session) tally(ctx context.Context, order lanes, ask ballot) (answers []int64, yes int, err error) {
	count := func(answers []int64) (yes int) {
		for _, n := range answers {
			if n > 0 {
				yes++
			}
		}
		return yes
	}
	answers, err = poll(ctx, s, order, hurried, ask, func(answers []int64) bool {
		return count(answers) >= s.majority() || !s.possible(count(answers), len(answers))
	})
	return answers, count(answers), err
}

// possible reports whether a majority may have something, given how many servers
// answered and how many of those have it.
func (s *session) possible(have, answered int) bool {
	return have > 0 && have+len(s.servers)-answered >= s.majority()
}
