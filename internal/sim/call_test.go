package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
)

// A style says how long a method may take.
type style int

const (
	waits  style = iota // until its context ends, or WithMaxWait is up
	tries               // for the store, but never for a holder
	asks                // for the store, and is never busy
	blocks              // with no context, as Lock does
	serves              // until it is stopped, and holds any number of leases meanwhile
)

// A method describes a call to be made.
type method struct {
	name          string
	style         style
	keys          []string
	weight, limit int64 // of its claim on each key
	steps         int   // further waits for the store, after or before a single claim
	rated         bool  // it uses a rate
	repeats       bool  // it acquires again after a loss
	endless       bool  // it ends only with its context
	mayBeInvalid  bool
	valued        bool // its lease has a value
	priority      int  // of a candidate, from 1; 0 if it has none
	movable       bool // its lease is a shard's, and so may be preempted
}

func (m method) as(name string, s style) method {
	m.name, m.style = name, s
	return m
}

// exclusive describes a method that takes one key for itself.
func exclusive(name string, s style, key string) method {
	return method{name: name, style: s, keys: []string{key}, weight: 1, limit: 1}
}

// A call is the record of one call to dsync. It refers to nothing that dsync
// was given or gave back, so that those can be garbage collected.
type call struct {
	method
	*client
	actor   string
	maxWait time.Duration // never, if it has none
	maxHold time.Duration // the same
	ctxEnds time.Duration

	began     time.Duration
	waited    time.Duration // when it was first granted, or else ended
	ended     time.Duration
	over      time.Duration // when it stopped needing a claim
	silence   time.Duration // for how long the store had not answered when it ended
	succeeded time.Duration // when its work returned nil with its leases held
	result    outcome
	holdings  []*holding
}

func (c *call) String() string {
	return fmt.Sprintf("%s's %s(%.40q) of %v", c.actor, c.method.name, c.keys, c.began)
}

func (c *call) key() string {
	if len(c.keys) == 0 {
		return ""
	}
	return c.keys[0]
}

func (c *call) fail(p promise, at time.Duration, format string, args ...any) {
	c.w.fail(p, at, c.client, c.key(), "%s %s", c, fmt.Sprintf(format, args...))
}

// alone reports whether the client had no other use for the key in that time.
func (c *call) alone(from, to time.Duration) bool {
	return !slices.ContainsFunc(c.calls, func(other *call) bool {
		return other != c && other.began <= to && other.over >= from && slices.Contains(other.keys, c.key())
	})
}

// args are what a call passes to dsync.
type args struct {
	record *call
	ctx    context.Context
	key    string
	opts   []dsync.Option
}

// callKey is the context key of a value that each call's context has.
type callKey struct{}

func (a *actor) newCall(m method) *call {
	return &call{
		method: m, client: a.client, actor: a.name, began: a.w.now(),
		maxWait: never, maxHold: never, ctxEnds: never, waited: never, ended: never, over: never, succeeded: never,
	}
}

// call runs f with a random context and options, and records the result.
func (a *actor) call(m method, f func(args) error) *call {
	w, d := a.w, a.dice
	c := a.newCall(m)
	in := args{record: c, key: disposable(c, c.key()), ctx: context.WithValue(background, callKey{}, w.disposableValue(c))}
	patience := func() time.Duration { return d.upTo(pick(d, 5*ms, 100*ms, 500*ms, 3*time.Second, w.ttl)) }
	if w.crowd {
		patience = func() time.Duration { return 100*ms + d.upTo(400*ms) }
	}

	cancel := func() {}
	switch choice := d.below(4); {
	case m.endless:
		c.ctxEnds = c.began + d.upTo(pick(d, time.Second, 8*time.Second))
		in.ctx, cancel = context.WithTimeout(in.ctx, c.ctxEnds-c.began)
	case m.style == blocks, choice == 0 && !w.crowd:
	case choice == 1 && !w.crowd:
		in.ctx, cancel = context.WithCancel(in.ctx)
	case choice == 2:
		c.ctxEnds = c.began + patience()
		in.ctx, cancel = context.WithTimeout(in.ctx, c.ctxEnds-c.began)
	default:
		c.ctxEnds = c.began + patience()
		in.ctx, cancel = context.WithCancel(in.ctx)
		defer time.AfterFunc(c.ctxEnds-c.began, cancel).Stop()
	}
	defer cancel()
	if a.rough {
		in.ctx = roughContext{in.ctx, a.client}
	}
	if m.style == waits && !m.endless && d.oneIn(4) {
		c.maxWait = pick(d, 0, patience(), patience(), patience())
		in.opts = append(in.opts, dsync.WithMaxWait(c.maxWait))
	}
	if m.weight > 0 && m.style != blocks && !m.rated && (m.steps == 0 || m.valued || len(m.keys) > 1) && d.oneIn(4) {
		c.maxHold = ms + d.upTo(pick(d, 3*ms, 60*ms, w.ttl/2))
		in.opts = append(in.opts, dsync.WithMaxHold(c.maxHold))
	}

	w.locked(func() { w.calls, a.calls = append(w.calls, c), append(a.calls, c) })
	a.note(c.key(), "%s calls %s, weight %d of %d, context ends %v, max wait %v, max hold %v, priority %d",
		a.name, m.name, m.weight, m.limit, optional(c.ctxEnds), optional(c.maxWait), optional(c.maxHold), m.priority)
	c.result.of(func() error { return f(in) })
	w.locked(func() {
		c.ended, c.over = w.now(), w.now()
		c.waited, c.silence = min(c.waited, c.ended), c.ended-a.link.unanswered
	})
	a.note(c.key(), "%s: %s returns %v", a.name, m.name, c.result)
	w.returned.Add(1)
	return c
}

// An optional is a time that prints as "never" if it is.
type optional time.Duration

func (o optional) String() string {
	if time.Duration(o) >= never {
		return "never"
	}
	return time.Duration(o).String()
}

// errWork is what the work under a lease fails with.
var errWork = errors.New("the work failed")

var knownErrors = []error{
	dsync.ErrBusy, dsync.ErrLost, dsync.ErrReleased, dsync.ErrClosed, dsync.ErrNoLeader, dsync.ErrUnavailable,
	dsync.ErrInvalid, dsync.ErrStaleToken, errors.ErrUnsupported, context.Canceled, context.DeadlineExceeded, errWork,
}

// An outcome is how a function ended. It keeps only a copy of an error's text.
type outcome struct {
	text     string
	matches  []error
	refusal  *dsync.RateError
	panicked bool
}

// of calls f, and recovers from a planned panic.
func (o *outcome) of(f func() error) {
	defer func() {
		if p := recover(); p != nil {
			if _, planned := p.(plannedPanic); !planned {
				panic(p)
			}
			o.text, o.panicked = "a panic", true
		}
	}()
	if err := f(); err != nil {
		o.text = fmt.Sprintf("%q", err)
		o.matches = filter(knownErrors, func(known error) bool { return errors.Is(err, known) })
		if r, ok := errors.AsType[*dsync.RateError](err); ok {
			o.refusal = &dsync.RateError{Key: strings.Clone(r.Key), RetryAfter: r.RetryAfter}
		}
	}
}

func (o outcome) ok() bool          { return o.text == "" }
func (o outcome) is(err error) bool { return slices.Contains(o.matches, err) }

func (o outcome) String() string {
	if o.ok() {
		return "nil"
	}
	return o.text
}
