//go:build unix

package torture

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dsync-go/dsync/torture/worker"
)

// A fault is a way to break something.
type fault struct {
	name      string
	forgetful bool
	inject    func(*rand.Rand) (heal func())
}

// pauseWriter stops a worker between its read of the set and its write.
func (r *run) pauseWriter() fault {
	return fault{name: "pause a writer", inject: func(*rand.Rand) func() {
		select {
		case i := <-r.set.readers:
			return r.pause(i)
		case <-time.After(ttl / 2):
			return func() {}
		}
	}}
}

func (r *run) clientFaults() []fault {
	faults := []fault{
		r.pauseWriter(),
		{name: "pause a client", inject: func(rand *rand.Rand) func() { return r.pause(rand.IntN(workers)) }},
		{name: "kill clients", inject: func(rand *rand.Rand) func() {
			victims := rand.Perm(workers)[:1+rand.IntN(2)]
			for _, i := range victims {
				r.kill(i)
			}
			return func() {
				for _, i := range victims {
					r.spawn(i)
				}
			}
		}},
	}
	if r.orders.Load.Heavy() {
		faults = append(faults, r.command("overload", "flood"))
	}
	if r.local {
		return faults
	}
	for _, command := range []string{"drop", "cut", "delay", "lose replies", "detain"} {
		faults = append(faults, r.command("links: "+command, command))
	}
	if r.orders.Load.Heavy() {
		faults = append(faults, r.command("links: jitter", "jitter"), r.command("overload on slow links", "delay", "flood"))
	}
	return faults
}

// command returns the fault that gives commands to some of the workers.
func (r *run) command(name string, commands ...string) fault {
	return fault{name: name, inject: func(rand *rand.Rand) func() {
		victims := rand.Perm(workers)[:1+rand.IntN(workers-1)]
		for _, command := range commands {
			r.tell(command, victims...)
		}
		return func() { r.tell("heal", victims...) }
	}}
}

// torment hurts clients, servers or both, round after round, while more says so.
func (r *run) torment(more func() bool) {
	for round, last := 1, false; !last; round++ {
		faults := []fault{pick(r.rand, r.clientFaults())}
		if len(r.faults) > 0 && (round == 1 || r.rand.IntN(2) == 0) {
			faults = append(faults[:r.rand.IntN(2)], pick(r.rand, r.faults))
		}
		if *only != "" {
			faults = []fault{r.pickNamed(*only)}
		}
		longest := 2 * ttl
		if r.orders.Load.Heavy() {
			// A fault meets the most requests in flight if the load has had time to build up,
			// and a short fault leaves time for more of them.
			time.Sleep(ttl/8 + worker.UpTo(r.rand, ttl/2))
			longest = pick(r.rand, []time.Duration{ttl / 8, ttl / 2, 2 * ttl})
		}
		healed := r.suffer(worker.UpTo(r.rand, longest), faults...)
		if last = !more(); last || round%4 == 0 {
			r.checkForOrphans(healed)
		}
		if idle := r.awaitWork(2 * ttl); len(idle) > 0 {
			r.violate("no work on %v within two TTLs of round %d, %v", idle, round, r.history.Faults[len(r.history.Faults)-len(faults):])
		}
	}
}

// pickNamed returns one of the faults whose names contain part.
func (r *run) pickNamed(part string) fault {
	named := slices.DeleteFunc(append(r.clientFaults(), r.faults...), func(f fault) bool { return !strings.Contains(f.name, part) })
	if len(named) == 0 {
		r.t.Skipf("no fault here has %q in its name", part)
	}
	return pick(r.rand, named)
}

// suffer injects faults together, and returns when they have healed.
func (r *run) suffer(d time.Duration, faults ...fault) (healed time.Duration) {
	began := worker.Now()
	var heals []func()
	for _, f := range faults {
		heals = append(heals, f.inject(r.rand))
	}
	time.Sleep(d)
	for _, heal := range slices.Backward(heals) {
		heal()
	}
	r.ready()
	healed = worker.Now()
	for _, f := range faults {
		r.history.Faults = append(r.history.Faults, Fault{f.name, began, healed, f.forgetful})
	}
	return healed
}
