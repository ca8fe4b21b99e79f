package sim

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// A fleetKind says what the workers of a world share.
type fleetKind string

const (
	noFleet fleetKind = ""
	sharded fleetKind = "shards"
	elected fleetKind = "an election"
)

// A fleet is the workers of a world. First they come and go at random, on faulty
// links. Once they have settled, one worker at a time joins, leaves, crashes or
// restarts, so that each move has a known cause.
type fleet struct {
	w          *world
	dice       *dice
	n          int           // the number of shards that newcomers have
	delay      time.Duration // for WithRebalanceDelay
	stopTime   time.Duration // the longest of any worker
	quits      bool          // the work of some workers returns early
	priorities []int

	// The world's mutex guards the rest.
	workers []*worker
	tenures []*tenure
}

// A change is what happened to a settled fleet. A restart has both a leaver and a newcomer.
type change struct {
	at               time.Duration
	leaver, newcomer *worker
	before, started  []*tenure // those that were live before it, and those that began after it
}

func newFleet(w *world) *fleet {
	d := w.dice.fork()
	f := &fleet{w: w, dice: d, n: 1, stopTime: pick(d, 0, 20*ms, time.Second, 2*w.ttl), priorities: []int{0}}
	switch {
	case w.large:
		f.n, f.stopTime = 512, 0
	case w.fleet == sharded:
		f.n, f.quits = pick(d, 1, 2, 3, 7, 12, 16), d.oneIn(3)
		f.delay = pick(d, 0, 0, f.stopTime+w.ttl+8*time.Second) // enough for any restart
	default:
		f.priorities = pick(d, []int{1, 2, 2, 3, 4}, []int{1, 2, 3, 4, 5, 6}, []int{0, 1, 2, 2, 3})
	}
	return f
}

func (f *fleet) live() {
	w := f.w
	if w.large {
		for range 100 {
			f.join("")
		}
		time.Sleep(f.settleTime())
	} else {
		f.churn()
		w.sleepUntil(max(w.now(), w.length) + longestHang + 4*w.askedTTL + f.delay + f.settleTime())
	}
	for step := 0; f.checkSettled() && step < 4; step++ {
		if step == 0 {
			f.checkQuiet()
		}
		f.change(step)
	}
	var stopping sync.WaitGroup
	for _, k := range f.running() {
		stopping.Go(k.stop)
	}
	stopping.Wait()
}

// settleTime is how long the workers may take to act on a change in their group.
func (f *fleet) settleTime() time.Duration {
	d := 2*time.Second + f.stopTime
	if !f.w.large {
		d += 8 * f.w.longestTrip()
	}
	if f.quits {
		d += quitTime
	}
	return d
}

func (f *fleet) newWorker(c *client) *worker {
	m := method{name: "Shards.Run", style: serves, weight: 1, limit: 1, movable: true}
	if f.w.fleet == elected {
		m = candidacy("Election.Run", serves, pick(f.dice, f.priorities...))
	}
	m.steps = 1
	a := &actor{client: c}
	f.w.locked(func() { f.w.steps++; a.name = fmt.Sprintf("%s.%d", c, f.w.steps) })
	return &worker{call: a.newCall(m), fleet: f, n: f.n, stopTime: pick(f.dice, 0, f.stopTime), quits: f.quits && f.dice.oneIn(2)}
}

// churn has workers come and go until the world's time is up, and leaves some running.
func (f *fleet) churn() {
	w, d := f.w, f.dice
	counts := []int{f.n}
	if w.fleet == sharded && d.oneIn(4) {
		counts = append(counts, f.n, f.n+3)
	}
	var churning sync.WaitGroup
	for range 2 + d.below(5) {
		c := newClient(w)
		if len(w.clients) > 0 && d.oneIn(4) {
			c.owner = pick(d, w.clients...).owner
		}
		w.clients = append(w.clients, c)
		c.open()
		churning.Go(c.stopAsPlanned)
		for range pick(d, 1, 1, 1, 2) {
			d := d.fork()
			pace := pick(d, 300*ms, w.length/3, 2*w.length, 2*w.length) // the first makes it flap
			churning.Go(func() {
				for time.Sleep(d.upTo(w.length / 2)); w.now() < min(w.length, c.stopAt); time.Sleep(d.upTo(min(pace, w.ttl))) {
					k, until := f.newWorker(c), w.now()+d.upTo(pace)
					if k.n = pick(d, counts...); until < w.length && d.oneIn(5) {
						k.maxHold = w.ttl/4 + d.upTo(w.ttl)
					}
					if k.start(); until >= w.length {
						return
					}
					w.sleepUntil(until)
					k.stop()
				}
			})
		}
	}
	for range pick(d, 0, 0, 3) {
		time.Sleep(d.upTo(w.length / 3))
		f.evict()
	}
	churning.Wait()
}

// evict removes a random claim, which may be a worker's place in its group.
func (f *fleet) evict() {
	s := f.w.server
	keys, _ := s.admin.Keys(background, "") // it cannot fail
	slices.Sort(keys)
	key := pick(f.dice, append(keys, "", workersKey)...)
	if queue := s.queue(key); len(queue) > 0 {
		if seq := pick(f.dice, queue...).Seq; s.admin.Evict(background, key, seq) == nil {
			s.evicted(seq)
		}
	}
}

// join starts a worker on a new client with a sound link. An empty owner gives it a new name.
func (f *fleet) join(owner string) *worker {
	c := newClient(f.w)
	c.rough, c.stopAt, c.link.faults = false, never, nil
	if owner != "" {
		c.owner = owner
	}
	f.w.clients = append(f.w.clients, c)
	c.open()
	k := f.newWorker(c)
	k.start()
	return k
}

// crash cuts off the worker's client for good.
func (k *worker) crash() {
	w := k.w
	w.locked(func() { k.stopAt, k.link.faults = w.now(), append(k.link.faults, fault{span{w.now(), never}, silent}) })
	k.shutdown(0)
}

// change makes one change to a settled fleet, waits, and checks what has moved.
func (f *fleet) change(step int) {
	w, d, running := f.w, f.dice, f.running()
	c, first := change{at: w.now(), before: f.held()}, 0
	w.locked(func() { first = len(f.tenures) })
	kind, wait := pick(d, "join", "join", "leave", "crash", "restart", "crash and restart"), time.Duration(0)
	if w.large {
		kind = []string{"join", "leave", "crash", "join"}[step]
	}
	if len(running) < 2 {
		kind = "join"
	}
	if kind == "join" {
		c.newcomer = f.join(pick(d, "", "", pick(d, w.clients...).owner))
	} else {
		if c.leaver = pick(d, running...); len(c.before) > 0 && d.oneIn(2) {
			c.leaver = pick(d, c.before...).worker
		}
		alone := len(filter(running, func(k *worker) bool { return k.client == c.leaver.client })) == 1
		if alone && (kind == "crash" || kind == "crash and restart") {
			c.leaver.crash()
			wait = w.ttl
		} else {
			c.leaver.stop()
		}
		if f.delay > 0 && (kind == "restart" || kind == "crash and restart") {
			time.Sleep(d.upTo(w.ttl + time.Second))
			c.newcomer = f.join(c.leaver.owner)
		} else {
			wait += f.delay
		}
	}
	time.Sleep(wait + f.settleTime())
	w.locked(func() { c.started = slices.Clone(f.tenures[first:]) })
	if w.fleet == sharded {
		f.checkMoves(c)
	} else {
		f.checkSuccession(c)
	}
	if c.leaver != nil && c.newcomer != nil && f.checkSettled() {
		time.Sleep(f.delay) // so that the next change meets no reservation
	}
}

func (f *fleet) running() (workers []*worker) {
	f.w.locked(func() {
		workers = filter(f.workers, func(k *worker) bool { return k.ended == never && k.closing == never })
	})
	return workers
}

// held returns the leases that have not ended.
func (f *fleet) held() (live []*tenure) {
	f.w.locked(func() { live = filter(f.tenures, func(t *tenure) bool { return t.ended == never }) })
	return live
}

func (f *fleet) fail(p promise, format string, args ...any) {
	f.w.fail(p, f.w.now(), nil, "", format, args...)
}

// checkSettled reports whether the fleet is as it should be, and so fit for another change.
func (f *fleet) checkSettled() bool {
	if f.w.fleet == sharded {
		return f.checkShares()
	}
	return f.checkLeader()
}

// checkQuiet checks that each worker only renews, and reads its group at most once a second.
func (f *fleet) checkQuiet() {
	const seconds = 3
	w, running := f.w, f.running()
	for _, k := range running {
		w.locked(func() { k.link.requests = make(map[string]int) })
	}
	time.Sleep(seconds*time.Second - 1)
	for _, k := range running {
		var sent map[string]int
		w.locked(func() { sent = maps.Clone(k.link.requests) })
		reads, readers := sent["Queue"], len(filter(running, func(o *worker) bool { return o.client == k.client }))
		delete(sent, "Queue")
		if delete(sent, "Renew"); reads > seconds*readers || len(sent) > 0 {
			w.fail(quiet, w.now(), k.client, "", "in %d s, the %d workers of %s read %d times and sent %v", seconds, readers, k.client, reads, sent)
		}
	}
}
