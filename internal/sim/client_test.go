package sim

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
)

const namespace = "sim"

// A client is one simulated process.
type client struct {
	*dsync.Client
	w      *world
	name   string
	owner  string // its name, unless it shares another client's
	dice   *dice
	link   *link
	rough  bool          // its hooks, logger and contexts misbehave, so its calls can take any time
	stopAt time.Duration // when it is to crash or shut down, or never

	// The world's mutex guards the rest.
	closing   time.Duration // when Shutdown was first called
	closed    time.Duration // when Shutdown first returned
	graceEnds time.Duration // when the context of a Shutdown first ends
	calls     []*call
	logged    []string              // the messages of its log
	leases    map[*dsync.Lease]bool // those that its actors hold
}

func newClient(w *world) *client {
	d := w.dice.fork()
	c := &client{
		w: w, name: fmt.Sprint("c", len(w.clients)), dice: d, leases: make(map[*dsync.Lease]bool),
		rough: !w.crowd && !w.large && !w.traffic.calm() && d.oneIn(5), stopAt: never, closing: never, closed: never, graceEnds: never,
	}
	c.owner, c.link = c.name, newLink(c)
	if d.oneIn(5) && !w.large {
		c.stopAt = w.length/4 + d.upTo(w.length*3/4)
		if d.oneIn(2) && !w.traffic.calm() {
			c.link.faults = append(c.link.faults, fault{span{c.stopAt, never}, silent})
		}
	}
	return c
}

func (c *client) String() string { return c.name }

func (c *client) describe() string {
	return fmt.Sprintf("%s: round trip %v, rough %t, faults %v", c, c.link.rtt, c.rough, c.link.faults)
}

func (c *client) open() {
	opts := []dsync.ClientOption{
		dsync.WithNamespace(namespace), dsync.WithOwner(c.owner), dsync.WithTTL(c.w.askedTTL),
		dsync.WithHandoff(c.w.handoff), dsync.WithLogger(zap.New(clientLog{zap.ErrorLevel, c})),
	}
	if c.rough {
		opts = append(opts, c.roughOptions()...)
	}
	opened, err := dsync.NewClient(c.link, opts...)
	if err != nil {
		c.w.fail(trueErrors, c.w.now(), c, "", "%s cannot be made: %v", c, err)
		return
	}
	c.w.locked(func() { c.Client = opened })
}

// live opens the client, and runs its actors until the world's time is up.
func (c *client) live(actors int, operations []func(*actor)) {
	if c.open(); c.Client == nil {
		return
	}
	var running sync.WaitGroup
	for i := range actors {
		a := &actor{client: c, name: fmt.Sprintf("%s.%d", c, i), dice: c.dice.fork()}
		running.Go(func() { a.act(operations) })
	}
	c.stopAsPlanned()
	running.Wait()
}

// stopAsPlanned shuts the client down at stopAt, if it has one.
func (c *client) stopAsPlanned() {
	if c.stopAt == never {
		return
	}
	c.w.sleepUntil(c.stopAt)
	grace := pick(c.dice, 0, 100*ms, time.Second, 2*c.w.ttl)
	var second sync.WaitGroup
	if c.dice.oneIn(3) {
		second.Go(func() { c.shutdown(time.Second) })
	}
	c.shutdown(grace)
	second.Wait()
}

// An actor is one goroutine of a client.
type actor struct {
	*client
	name string
	dice *dice
}

func (a *actor) act(operations []func(*actor)) {
	w := a.w
	count := 60
	if w.traffic == looping {
		count = 120
	}
	for range count {
		switch {
		case w.crowd:
			time.Sleep(a.dice.upTo(50 * ms))
		case w.traffic == looping:
			time.Sleep(a.dice.upTo(pick(a.dice, ms, 40*ms)))
		default:
			time.Sleep(a.dice.upTo(pick(a.dice, ms, 20*ms, w.length/15)))
		}
		if w.now() > min(w.length, a.stopAt+time.Second) {
			return
		}
		a.snapshot()
		pick(a.dice, operations...)(a)
	}
}

// workTime returns how long to hold a lease: mostly a moment, and now and then
// long enough to lose it. That is likelier just before a long fault or Shutdown.
func (a *actor) workTime() time.Duration {
	now, odds := a.w.now(), int64(20)
	soon := span{now, now + a.w.ttl/4}
	if soon.overlaps(a.stopAt, a.stopAt) || slices.ContainsFunc(a.link.faults, func(f fault) bool {
		return soon.overlaps(f.from, f.from) && f.to-f.from > a.w.ttl/2
	}) {
		odds = 2
	}
	if !a.w.crowd && now < a.w.length && a.dice.oneIn(odds) {
		return a.dice.upTo(2 * a.w.ttl)
	}
	return a.dice.upTo(pick(a.dice, ms, 4*ms, 60*ms))
}
