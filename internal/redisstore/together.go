package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// This file says when one script may work on several queues, and reads its reply.

const (
	probeKeys    = 32 // so many that a proxy will not put them all on one server by chance
	probeTimeout = 5 * time.Second
)

// A proof is what a session's probes have found. It lasts for a TTL, because a proxy that
// has one server can be given more. Its times are durations since start.
type proof struct {
	until atomic.Int64 // the keys count as being on one server before this time
	next  atomic.Int64 // when another probe is due; never, while one runs or after one has said no
}

const never = math.MaxInt64

// combines reports whether a script may have the keys of several queues.
func (s *session) combines() bool {
	return int64(time.Since(start)) < s.proof.until.Load() && !s.conn.sharded.Load()
}

// startProbe starts a probe in the background, and returns a channel that is closed when
// it ends. It returns nil if no probe is due.
func (s *session) startProbe() <-chan struct{} {
	due := s.proof.next.Load()
	if s.conn.cluster || int64(time.Since(start)) < due || !s.proof.next.CompareAndSwap(due, never) {
		return nil
	}
	done := make(chan struct{})
	s.conn.Tasks.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(s.inbox.life, probeTimeout)
		defer cancel()
		s.probe(ctx)
	})
	return done
}

// awaitProbe starts a probe if one is due. Unless the last proof still holds, it gives
// the probe a quarter of the time left in ctx.
func (s *session) awaitProbe(ctx context.Context) {
	done := s.startProbe()
	if done == nil || s.combines() {
		return
	}
	var enough <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		enough = time.After(time.Until(deadline) / 4)
	}
	select {
	case <-done:
	case <-enough:
	case <-ctx.Done():
	}
}

// probe finds out whether all keys are on one server. Some proxies, such as Envoy, send
// a script to the server of its first key and ignore its other keys. A queue could then
// exist on two servers, each with its own holder. Such a proxy does send each key of a
// DEL to its own server, so DEL misses some of the keys that a script has written.
func (s *session) probe(ctx context.Context) {
	began, id := time.Since(start), rand.Text()[:20] // new keys, so that DEL finds none of an earlier probe
	names, keys := NewNames(s.cfg.Namespace, "p"), make([]string, probeKeys)
	for i := range keys {
		keys[i] = names.Of(strconv.Itoa(i) + "." + id)
	}
	var deleted int64
	_, err := s.conn.evalKeys(ctx, probeScript, keys, []string{s.ttl})
	if err == nil {
		deleted, err = integer(s.conn.Do(ctx, Command{Words: append([]string{"DEL"}, keys...), Key: keys[0]}))
	}
	switch {
	case err == nil && deleted == probeKeys:
		s.proof.until.Store(int64(began + s.cfg.TTL))
		s.proof.next.Store(int64(began + s.cfg.TTL/2))
	case err == nil || s.conn.refusedTogether(err) || backend.IsPermanent(err):
		s.proof.until.Store(0)
	default:
		s.proof.next.Store(0) // a later call tries again
	}
}

// refusedTogether reports whether the server has refused a script with several keys
// before running it. It is then safe to send each key's step on its own.
func (c *Conn) refusedTogether(err error) bool {
	if RefusedWith(err, "CROSSSLOT") {
		c.sharded.Store(true)
		return true
	}
	return RefusedWith(err, "NOPERM") // the user may lack the right to just one key
}

// stepResult returns the result of step i of n, from that of a script that ends in
// lua/each.lua.
func stepResult(reply Reply, err error, i, n int) (Reply, error) {
	switch {
	case err != nil || n == 1:
		return reply, err
	case len(reply.Items) != n:
		return Reply{}, errReply
	case reply.Items[i].Text != "":
		return Reply{}, Classify(Refusal{errors.New(reply.Items[i].Text)})
	}
	return reply.Items[i], nil
}
