package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dsync-go/dsync"
)

// A plannedPanic is a panic that the simulation makes. If dsync lets one end the
// process, its text says how to replay that.
type plannedPanic string

// misbehave is called from all of a rough client's own code that dsync runs. One
// time in n it blocks, panics, calls back into dsync or closes the client.
func (c *client) misbehave(where string, n int64) {
	w := c.w
	if w.now() > w.length || !c.dice.oneIn(n) {
		return
	}
	switch c.dice.below(4) {
	case 0:
		d := c.dice.upTo(pick(c.dice, 50*ms, 50*ms, 2*w.ttl))
		c.note("", "%s blocks for %v", where, d)
		time.Sleep(d)
	case 1:
		c.note("", "%s panics", where)
		panic(plannedPanic(where + " panics; " + replayCommand(w.seed)))
	case 2:
		var leases []*dsync.Lease
		w.locked(func() { leases = slices.Collect(maps.Keys(c.leases)) })
		c.note("", "%s calls Err on %d leases", where, len(leases))
		for _, l := range leases {
			_ = l.Err()
		}
	case 3:
		var first bool
		w.locked(func() {
			if first = c.Client != nil && c.stopAt != never && c.closing == never && w.now() > c.stopAt/2; first {
				c.closing = w.now()
			}
		})
		if first {
			c.note("", "%s closes the client", where)
			c.shutdown(time.Second)
		}
	}
}

func (c *client) roughOptions() []dsync.ClientOption {
	return []dsync.ClientOption{
		dsync.WithLogger(zap.New(clientLog{zapcore.DebugLevel, c})),
		dsync.WithOnLost(func(*dsync.Lease, error) {
			// A panic in OnLost ends the process on purpose, so it must not get out.
			new(outcome).of(func() error { c.misbehave("OnLost", 2); return nil })
		}),
		dsync.WithHook(dsync.Hook{
			Wait: func(context.Context, dsync.Operation) func(error) {
				c.misbehave("Hook.Wait", 12)
				return func(error) { c.misbehave("Hook.Wait's done", 12) }
			},
			Hold: func(ctx context.Context, _ dsync.Operation, _ dsync.Token) (context.Context, func(error)) {
				c.misbehave("Hook.Hold", 12)
				return context.WithValue(ctx, hookKey{}, true), func(error) { c.misbehave("Hook.Hold's ended", 12) }
			},
			RenewalFailed: func(error) { c.misbehave("Hook.RenewalFailed", 3) },
		}),
	}
}

// hookKey marks the contexts that the Hold hook returns.
type hookKey struct{}

// A clientLog keeps the messages, and misbehaves if its client is rough.
type clientLog struct {
	zapcore.LevelEnabler
	client *client
}

func (l clientLog) With([]zapcore.Field) zapcore.Core { return l }
func (l clientLog) Sync() error                       { return nil }

func (l clientLog) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(e, l)
}

func (l clientLog) Write(e zapcore.Entry, _ []zapcore.Field) error {
	c := l.client
	c.w.locked(func() { c.logged = append(c.logged, e.Message) })
	if c.rough {
		c.misbehave("the logger", 3)
	}
	return nil
}

type roughContext struct {
	context.Context
	client *client
}

func (r roughContext) Err() error {
	r.client.misbehave("Context.Err", 30)
	return r.Context.Err()
}

func (r roughContext) Done() <-chan struct{} {
	r.client.misbehave("Context.Done", 30)
	return r.Context.Done()
}

func (r roughContext) Deadline() (time.Time, bool) {
	r.client.misbehave("Context.Deadline", 30)
	return r.Context.Deadline()
}

func (r roughContext) Value(key any) any {
	if key != (callKey{}) && key != (hookKey{}) {
		r.client.misbehave("Context.Value", 30)
	}
	return r.Context.Value(key)
}
