//go:build unix

package torture

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/release"
	"github.com/dsync-go/dsync/torture/worker"
)

const ttl = worker.TTL

var (
	duration = flag.Duration("duration", 8*time.Second, "how long to torment each deployment")
	full     = flag.Bool("full", false, "add the heavy load, a client of the release, and the faults and deployments that are slow to set up")
	only     = flag.String("fault", "", "use only the faults whose names contain this")
	seed     = flag.Uint64("seed", 1, "fixes the choice of faults and operations, though not their timing")
	think    = flag.Duration("think", 200*time.Millisecond, "the longest pause between one goroutine's operations")
	out      = flag.String("out", "failures", "the folder for the histories of runs that fail")
)

func TestTorture(t *testing.T) {
	var released string
	chosen := maps.Clone(deployments)
	if *full {
		maps.Copy(chosen, fullDeployments)
		released = release.Build(t, "torture", "testdata/released", "testdata/released/*.go", "worker/*.go")
	}
	results := new(table)
	t.Cleanup(func() { fmt.Print(results) })
	for name, start := range chosen {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Logf("seed %d", *seed)
			r := newRun(t, start(t), true)
			if *full && !r.gentle {
				r.orders.Hot, r.released = true, released
			}
			r.start()
			r.torment(*duration)
			v := r.judge()
			t.Log(results.add(name, r, v))
			t.Logf("faults by name: %v", r.history.countFaults())
			if len(v.violations) > 0 {
				dir := filepath.Join(*out, fmt.Sprint(name, "-", *seed))
				r.save(dir, v)
				t.Errorf("seed %d; the history is in %s:\n%s", *seed, dir, strings.Join(v.violations[:min(10, len(v.violations))], "\n"))
			}
		})
	}
}
