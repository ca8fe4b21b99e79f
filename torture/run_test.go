//go:build unix

package torture

import (
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/torture/worker"
)

const (
	workers        = 4
	releasedWorker = 2
)

// A run is workers on one deployment, and the nemesis that hurts both.
type run struct {
	t *testing.T
	deployment
	orders     worker.Orders
	released   string // the executable of the released worker, if the run has one
	split      bool   // each worker has a namespace of its own, so that nothing excludes them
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

// newRun returns a run whose workers have not been started.
func newRun(t *testing.T, d deployment, fenced bool) *run {
	r := &run{t: t, deployment: d, rand: rand.New(rand.NewPCG(*seed, 0)), set: startSet(t, fenced), history: newHistory()}
	r.orders = worker.Orders{URL: d.url, Set: r.set.url, LocksOnly: d.locksOnly, Plain: d.locksOnly, Think: *think}
	return r
}

// start returns once there is work on every key.
func (r *run) start() {
	r.t.Cleanup(r.killAll)
	for i := range workers {
		r.spawn(i)
	}
	if idle := r.awaitWork(time.Minute); len(idle) > 0 {
		r.t.Fatalf("work never started on %v", idle)
	}
}

func (r *run) spawn(i int) {
	r.orders.Process++
	orders, program := r.orders, os.Args[0]
	orders.Worker, orders.Seed = i, r.rand.Uint64()
	if r.split {
		orders.Namespace = fmt.Sprint("worker", i)
	}
	if i == releasedWorker && r.released != "" {
		program, orders.Load = r.released, releasedLoad
	}
	text, err := json.Marshal(orders)
	storetest.Check(r.t, err)
	p := &process{Cmd: exec.Command(program), ended: make(chan struct{})}
	if orders.Load.Heavy() { // or the tight loops would starve a server that is starting
		p.Cmd = exec.Command("nice", "-n", "5", program)
	}
	reports, out, err := os.Pipe()
	storetest.Check(r.t, err)
	defer out.Close()
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), worker.Env+"="+string(text), "GORACE=halt_on_error=1"), out, os.Stderr
	p.commands, err = p.StdinPipe()
	storetest.Check(r.t, err)
	exited, err := testserver.Spawn(p.Cmd)
	storetest.Check(r.t, err)
	go func() {
		defer close(p.ended)
		defer reports.Close()
		// gob leaves out zero fields, so h is cleared for each report.
		var h Hold
		for decoder := gob.NewDecoder(reports); decoder.Decode(&h) == nil; h = (Hold{}) {
			r.history.record(h)
		}
		<-exited
	}()
	r.processes[i] = p
}

func (r *run) kill(i int) {
	if p := r.processes[i]; p != nil && !p.killed {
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

func (r *run) judge() verdict {
	r.killAll()
	v := check(r.history, r.set.elements())
	v.violations = append(v.violations, r.violations...)
	return v
}
