//go:build unix

package torture

import (
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/release"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/torture/worker"
)

const ttl = worker.TTL

var (
	duration = flag.Duration("duration", 8*time.Second, "how long to torment each deployment")
	full     = flag.Bool("full", false, "add the heavy load, a client of the release, and the faults and deployments that are slow to set up")
	only     = flag.String("fault", "", "use only the faults whose names contain this")
	leases   = flag.Int64("leases", 0, "go on tormenting the fast deployments, for up to four times -duration, until all have made this many leases")
	seed     = flag.Uint64("seed", 1, "fixes the choice of faults and operations, though not their timing")
	think    = flag.Duration("think", 200*time.Millisecond, "the longest pause between one goroutine's operations")
	out      = flag.String("out", "failures", "the folder for the histories of runs that fail")
)

func TestTorture(t *testing.T) {
	s := new(suite)
	if *full {
		s.released = release.Build(t, "torture", "testdata/released", "testdata/released/*.go", "worker/*.go")
	}
	// With t.Parallel, the deployments would start in any order.
	parallel, err := strconv.Atoi(flag.Lookup("test.parallel").Value.String())
	storetest.Check(t, err)
	slots := make(chan struct{}, parallel)
	var running sync.WaitGroup
	for _, k := range schedule() {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(k.name, func(t *testing.T) { s.torture(t, k) })
		})
	}
	running.Wait()
	fmt.Print(&s.results)
	if n := s.leases.Load(); n < *leases {
		t.Errorf("%d leases in all, want %d", n, *leases)
	}
}

// A suite is what the runs of TestTorture share.
type suite struct {
	released string       // the executable of the released worker
	leases   atomic.Int64 // of all runs so far
	results  table
}

func (s *suite) torture(t *testing.T, k kind) {
	t.Logf("seed %d", *seed)
	r := newRun(t, k.start(t), true)
	if *full && !k.gentle {
		r.orders.Load, r.released = k.load(), s.released
	}
	if !*full && !k.fast { // on busy cores, the other stores cannot keep up with more
		r.orders.Plain = true
	}
	r.history.total = &s.leases
	r.start()
	began := time.Now()
	r.torment(func() bool {
		spent := time.Since(began)
		return spent < *duration || k.fast && s.leases.Load() < *leases && spent < *duration*4
	})
	v := r.judge()
	t.Log(s.results.add(k.name, r, v))
	t.Logf("faults by name: %v", r.history.countFaults())
	if len(v.violations) > 0 {
		dir := filepath.Join(*out, fmt.Sprint(k.name, "-", *seed))
		r.save(dir, v)
		t.Errorf("seed %d; the history is in %s:\n%s", *seed, dir, strings.Join(v.violations[:min(10, len(v.violations))], "\n"))
	}
}
