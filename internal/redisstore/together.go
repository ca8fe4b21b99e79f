package redisstore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// This file says when one script may work on several queues, and reads its reply.

const (
	probeKeys    = 32 // so many that a proxy will not put them all on one server by chance
	probeTimeout = 5 * time.Second
)

// combines reports whether a script may have the keys of several queues.
func (c *Conn) combines() bool { return c.whole.Load() && !c.sharded.Load() }

// startProbe starts a probe in the background, and returns a channel that is closed when
// it ends. It returns nil if no new probe is needed.
func (s *session) startProbe() <-chan struct{} {
	if s.conn.cluster || s.conn.probed.Load() || s.conn.probed.Swap(true) {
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

// awaitProbe starts a probe if one is needed, and gives it a quarter of the time left in ctx.
func (s *session) awaitProbe(ctx context.Context) {
	done := s.startProbe()
	if done == nil {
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
	names, keys := NewNames(s.cfg.Namespace, "p"), make([]string, probeKeys)
	for i := range keys {
		keys[i] = names.Of(strconv.Itoa(i) + "." + s.id)
	}
	var deleted int64
	_, err := s.conn.evalKeys(ctx, probeScript, keys, []string{s.ttl})
	if err == nil {
		deleted, err = integer(s.conn.Do(ctx, Command{Words: append([]string{"DEL"}, keys...), Key: keys[0]}))
	}
	switch {
	case err == nil:
		s.conn.whole.Store(deleted == probeKeys)
	case !s.conn.refusedTogether(err) && !backend.IsPermanent(err):
		s.conn.probed.Store(false) // a later call tries again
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
