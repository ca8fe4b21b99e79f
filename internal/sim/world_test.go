package sim

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A primitive sets up its part of a world, and returns a function that makes one
// random operation.
type primitive func(*world) func(*actor)

var primitives = []primitive{
	mutexes, rwMutexes, semaphores, lockers, multiMutexes, elections, onces,
	periodics, limiters, gates, evictions, inspections, freeKeys, groups,
}

const (
	ms = time.Millisecond

	// never is the time of something that has not happened. Adding to it cannot overflow.
	never = time.Duration(math.MaxInt64 / 4)

	// answerLimit is the longest that a call may wait for a silent store.
	answerLimit = 2 * time.Second
)

// A plan is what a seed decides about the whole world.
type plan struct {
	seed      uint64
	store     storeKind
	hidden    bool      // a wrapper hides the optional interfaces
	crowd     bool      // 100 clients offer more than the store can serve
	fleet     fleetKind // if set, workers take the place of random operations
	large     bool      // the fleet has 100 workers, 40 ms from the store
	script    script    // if set, it takes the place of both
	traffic   traffic
	ttl       time.Duration // that the store grants
	askedTTL  time.Duration // that clients ask for
	handoff   time.Duration
	length    time.Duration // for which operations start and faults happen
	clockless bool          // the store has no clock, so clients use their own
	offset    time.Duration // of all clocks from the fake one
	skew      time.Duration // the most by which two clients' clocks differ

	noWatch       bool // records cannot be watched
	clockVersions bool // their versions are a clock in ns
}

func (p plan) String() string {
	return fmt.Sprintf("store with %s, hidden interfaces %t, crowd %t, TTL %v (asked %v), hand-off %v, length %v, clockless %t, skew %v, rates %s, fleet %q, script %q, no watch %t, clock versions %t",
		p.store, p.hidden, p.crowd, p.ttl, p.askedTTL, p.handoff, p.length, p.clockless, p.skew, p.traffic, p.fleet, p.script, p.noWatch, p.clockVersions)
}

// A world is one run of the simulation. Its times count from its start.
type world struct {
	plan
	dice       *dice
	start      time.Time
	server     *server
	clients    []*client
	lockKeys   []string       // the keys that all kinds of lock contend for
	quotas     func() *quotas // makes them when first called
	meters     []*meter
	exceptions map[exception]bool // those that the checks have met
	checks     []func()           // run once everything has stopped
	freeKeys   atomic.Int64       // counts the keys that are used only once
	returned   atomic.Int64       // counts calls, to show progress

	mu         sync.Mutex // guards the rest, and the changing fields of clients and links
	steps      int        // orders things that happen at the same instant
	calls      []*call
	holdings   []*holding
	garbage    []garbage
	events     []event
	violations []violation
}

func newWorld(seed uint64) *world {
	d := newDice(seed)
	p := plan{
		seed:      seed,
		store:     pick(d, sessionStore, deadlineStore),
		hidden:    d.oneIn(3),
		crowd:     seed%50 == 20 && seed < recordSeeds,
		ttl:       pick[time.Duration](d, 1, 2, 3, 5, 5, 5, 15) * time.Second,
		handoff:   pick(d, 0, 5*ms, 5*ms, 200*ms),
		clockless: d.oneIn(3),
		offset:    d.upTo(2*time.Hour) - time.Hour,
	}
	p.length, p.traffic = max(4*p.ttl, 10*time.Second), mixed
	if seed%4 == 3 {
		p.traffic = pick(d, faulty, faulty, calm, calm, serial, serial, looping)
	}
	switch p.traffic {
	case serial:
		p.length = 40 * time.Second
	case looping:
		p.length = 8 * time.Second
	}
	if p.crowd {
		p.ttl, p.length = 5*time.Second, 1500*ms
	}
	switch seed % 16 {
	case 1, 9:
		p.fleet, p.hidden, p.large = sharded, false, seed%2000 == 41 && seed < recordSeeds
	case 5:
		p.fleet = elected
	}
	if p.large {
		p.ttl, p.length = 5*time.Second, time.Second
	}
	if p.askedTTL = p.ttl; d.oneIn(6) {
		p.askedTTL = p.ttl * 3 / 2
	}
	if p.clockless {
		p.skew = pick(d, 0, 20*ms, 250*ms)
	}
	if seed > recordSeeds {
		p.chooseRecords(d)
	} else if seed > scriptSeeds {
		p.chooseScript(d)
	}
	w := &world{plan: p, dice: d, lockKeys: []string{"a", "A", "a/b"}[:1+d.below(3)], exceptions: make(map[exception]bool)}
	w.quotas = newQuotas(w)
	return w
}

func (w *world) longestTrip() (rtt time.Duration) {
	for _, c := range w.clients {
		rtt = max(rtt, c.link.rtt)
	}
	return rtt
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) sleepUntil(t time.Duration) { time.Sleep(t - w.now()) }

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// afterwards adds a check that runs when the record is complete. It needs no lock.
func (w *world) afterwards(check func()) {
	w.locked(func() { w.checks = append(w.checks, check) })
}

func (w *world) run() {
	w.start = time.Now()
	w.server = newServer(w)
	if w.script != noScript {
		w.runScript()
		return
	}
	leave := w.occupyOtherNamespace()
	var working sync.WaitGroup
	if w.fleet == noFleet {
		w.startActors(&working)
	} else {
		working.Go(newFleet(w).live)
	}
	stopAudit := w.auditClaims()
	finished := w.awaitProgress(&working)
	leave()
	if finished {
		// Late requests land, crashed clients expire, and nobody needs to remember either.
		time.Sleep(longestHang + 5*w.askedTTL)
	}
	stopAudit()
	if !finished {
		return
	}
	w.checkLeftovers()
	w.checkCellsGone()

	w.checkCalls()
	w.checkLeases()
	w.checkFairness()
	for _, m := range w.meters {
		m.check()
	}
	for _, check := range w.checks {
		check()
	}
}

func (w *world) startActors(working *sync.WaitGroup) {
	operations := w.chooseOperations()
	clients, actors := 2+w.dice.below(4), 2+w.dice.below(4)
	if w.crowd {
		clients, actors = 100, 2
	}
	for range clients {
		w.clients = append(w.clients, newClient(w))
	}
	for _, c := range w.clients {
		working.Go(func() { c.live(int(actors), operations) })
	}
}

// chooseOperations picks a few primitives. A world that used them all would
// seldom have two calls meet.
func (w *world) chooseOperations() (operations []func(*actor)) {
	switch w.traffic {
	case mixed:
	case looping:
		return append(operations, limiters(w))
	default:
		return append(operations, limiters(w), pick[primitive](w.dice, limiters, gates)(w))
	}
	made := make(map[int64]func(*actor))
	for range 1 + w.dice.below(6) {
		i := w.dice.below(int64(len(primitives)))
		if made[i] == nil {
			made[i] = primitives[i](w)
		}
		operations = append(operations, made[i])
	}
	if w.crowd {
		operations = append(operations, freeKeys(w))
	}
	return append(operations, pick[primitive](w.dice, mutexes, rwMutexes, semaphores)(w))
}

// awaitProgress waits for the actors, and reports false if they hang.
func (w *world) awaitProgress(working *sync.WaitGroup) bool {
	done := make(chan struct{})
	go func() {
		working.Wait()
		close(done)
	}()
	w.sleepUntil(w.length)
	patience := time.Minute + 4*w.askedTTL
	if w.fleet != noFleet { // its workers return only after several changes
		patience *= 20
	}
	for {
		before := w.returned.Load()
		select {
		case <-done:
			return true
		case <-time.After(patience):
		}
		if w.returned.Load() != before && w.now() < 100*patience {
			continue
		}
		var stuck []*call
		w.locked(func() { stuck = filter(w.calls, func(c *call) bool { return c.ended == never }) })
		for _, c := range stuck {
			c.fail(liveness, w.now(), "has not returned, though all faults ended by %v", w.length)
		}
		if len(stuck) == 0 {
			w.fail(liveness, w.now(), nil, "", "a Release, Unlock or Shutdown has not returned:\n%s", bubbleStacks())
		}
		return false
	}
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, x := range all {
		if keep(x) {
			kept = append(kept, x)
		}
	}
	return kept
}
