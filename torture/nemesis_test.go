//go:build unix

package torture

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

const workers = 4

// A fault is a way to break something.
type fault struct {
	name      string
	forgetful bool
	inject    func(*rand.Rand) (heal func())
}

// A run is workers on one deployment, and the nemesis that hurts both.
type run struct {
	t *testing.T
	deployment
	job        Job
	rand       *rand.Rand
	set        *set
	history    *history
	processes  [workers]*process
	violations []string // of liveness; the rest are found afterwards
}

type process struct {
	*exec.Cmd
	commands io.Writer
	ended    chan struct{} // closed when all its reports are in
	killed   bool
}

func startRun(t *testing.T, d deployment, job Job, fenced bool) *run {
	r := &run{t: t, deployment: d, job: job, rand: rand.New(rand.NewPCG(job.Seed, 0)), set: startSet(t, fenced), history: newHistory()}
	r.job.URL, r.job.Set, r.job.Uncounted = d.url, r.set.url, d.uncounted
	for i := range workers {
		r.spawn(i)
	}
	t.Cleanup(r.killAll)
	if idle := r.awaitWork(time.Minute); len(idle) > 0 {
		t.Fatalf("work never started on %v", idle)
	}
	return r
}

func (r *run) spawn(i int) {
	job := r.job
	job.Worker, job.Seed = i, r.rand.Uint64()
	text, err := json.Marshal(job)
	storetest.Check(r.t, err)
	p := &process{Cmd: exec.Command(os.Args[0], "-think", think.String()), ended: make(chan struct{})}
	reports, out, err := os.Pipe()
	storetest.Check(r.t, err)
	defer out.Close()
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), jobEnv+"="+string(text), "GORACE=halt_on_error=1"), out, os.Stderr
	p.commands, err = p.StdinPipe()
	storetest.Check(r.t, err)
	exited, err := testserver.Spawn(p.Cmd)
	storetest.Check(r.t, err)
	go func() {
		defer close(p.ended)
		defer reports.Close()
		var h Hold
		for decoder := json.NewDecoder(reports); decoder.Decode(&h) == nil; {
			r.history.record(h)
		}
		<-exited
	}()
	r.processes[i] = p
}

func (r *run) kill(i int) {
	if p := r.processes[i]; !p.killed {
		p.killed = true
		_ = p.Process.Kill() // fails if it has died already
		if <-p.ended; p.ProcessState.Exited() {
			r.t.Errorf("worker %d died by itself: %v", i, p.ProcessState)
		}
	}
}

func (r *run) killAll() {
	for i := range workers {
		r.kill(i)
	}
}

// tell ignores a worker that has died, which kill reports.
func (r *run) tell(command string, whom ...int) {
	for _, i := range whom {
		fmt.Fprintln(r.processes[i].commands, command)
	}
}

func (r *run) pause(i int) (resume func()) {
	_ = r.processes[i].Process.Signal(syscall.SIGSTOP)
	return func() { _ = r.processes[i].Process.Signal(syscall.SIGCONT) }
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
	for _, command := range []string{"drop", "cut", "delay", "lose replies", "detain"} {
		faults = append(faults, fault{name: "links: " + command, inject: func(rand *rand.Rand) func() {
			victims := rand.Perm(workers)[:1+rand.IntN(workers-1)]
			r.tell(command, victims...)
			return func() { r.tell("heal", victims...) }
		}})
	}
	if r.local {
		return faults[:3]
	}
	return faults
}

// torment hurts clients, servers or both, round after round, for d.
func (r *run) torment(d time.Duration) {
	for round, end := 1, time.Now().Add(d); time.Now().Before(end); round++ {
		faults := []fault{pick(r.rand, r.clientFaults())}
		if len(r.faults) > 0 && (round == 1 || r.rand.IntN(2) == 0) {
			faults = append(faults[:r.rand.IntN(2)], pick(r.rand, r.faults))
		}
		healed := r.suffer(time.Duration(r.rand.Int64N(int64(2*ttl))), faults...)
		if round%4 == 0 || time.Now().After(end) {
			r.checkForOrphans(healed)
		}
		if idle := r.awaitWork(2 * ttl); len(idle) > 0 {
			r.violate("no work on %v within two TTLs of round %d, %v", idle, round, r.history.Faults[len(r.history.Faults)-len(faults):])
		}
	}
}

// suffer injects faults together, and returns when they have healed.
func (r *run) suffer(d time.Duration, faults ...fault) (healed time.Duration) {
	began := now()
	var heals []func()
	for _, f := range faults {
		heals = append(heals, f.inject(r.rand))
	}
	time.Sleep(d)
	for _, heal := range slices.Backward(heals) {
		heal()
	}
	r.ready()
	healed = now()
	for _, f := range faults {
		r.history.Faults = append(r.history.Faults, Fault{f.name, began, healed, f.forgetful})
	}
	return healed
}

// awaitWork returns the keys on which there is still none after limit.
func (r *run) awaitWork(limit time.Duration) []string {
	var keys []string
	for i := range workers {
		keys = append(keys, Job{Worker: i, Uncounted: r.uncounted}.keys()...)
	}
	slices.Sort(keys)
	for start, keys := now(), slices.Compact(keys); ; time.Sleep(20 * time.Millisecond) {
		late := now() > start+limit
		if keys = r.history.idle(keys, start); len(keys) == 0 || late {
			return keys
		}
	}
}

// checkForOrphans has the workers rest, with their sessions alive, until the
// store has no claim.
func (r *run) checkForOrphans(healed time.Duration) {
	everyone := []int{0, 1, 2, 3}
	r.tell("rest", everyone...)
	defer r.tell("work", everyone...)
	var left []string
	for late := false; !late; time.Sleep(100 * time.Millisecond) {
		late = now() > healed+2*ttl
		if left = r.claims(); len(left) == 0 {
			return
		}
	}
	r.violate("two TTLs after healing, the store still has %v", left)
}

func (r *run) claims() (found []string) {
	c, err := dsync.Open(r.t.Context(), r.url, dsync.WithTTL(ttl), dsync.WithLogger(zap.NewNop()))
	if err != nil {
		return []string{err.Error()}
	}
	defer c.Close()
	for key, err := range c.Keys(r.t.Context(), "") {
		if err != nil {
			return []string{err.Error()}
		}
		claims, _ := c.Inspect(r.t.Context(), key)
		found = append(found, fmt.Sprintf("%s: %+v", key, claims))
	}
	return found
}

func (r *run) violate(format string, args ...any) {
	r.violations = append(r.violations, "liveness: "+fmt.Sprintf(format, args...))
}
