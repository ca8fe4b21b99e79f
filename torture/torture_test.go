//go:build unix

package torture

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

const ttl = 4 * time.Second

var (
	duration = flag.Duration("duration", 8*time.Second, "how long to torment each deployment")
	seed     = flag.Uint64("seed", 1, "fixes the choice of faults and operations, though not their timing")
	think    = flag.Duration("think", 200*time.Millisecond, "the longest pause between one goroutine's operations")
	out      = flag.String("out", "failures", "the folder for the histories of runs that fail")
)

func TestMain(m *testing.M) {
	flag.Parse()
	var job Job
	if json.Unmarshal([]byte(os.Getenv(jobEnv)), &job) != nil {
		os.Exit(m.Run())
	}
	if err := work(job); err != nil {
		log.Fatal(err)
	}
}

func TestTorture(t *testing.T) {
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Logf("seed %d", *seed)
			r := startRun(t, start(t), Job{Seed: *seed}, true)
			r.torment(*duration)
			v := r.judge()
			t.Logf("%s: %d leases, %d fenced writes, %d faults; in failovers %d overlaps and %d reordered tokens; %d violations", name, len(r.history.Holds), len(r.set.elements()), len(r.history.Faults), v.excused, v.reordered, len(v.violations))
			t.Logf("%s: faults by name: %v", name, r.history.countFaults())
			if len(v.violations) > 0 {
				dir := filepath.Join(*out, fmt.Sprint(name, "-", *seed))
				r.save(dir, v)
				t.Errorf("seed %d; the history is in %s:\n%s", *seed, dir, strings.Join(v.violations[:min(10, len(v.violations))], "\n"))
			}
		})
	}
}

func (r *run) judge() verdict {
	r.killAll()
	v := check(r.history, r.set.elements())
	v.violations = append(v.violations, r.violations...)
	return v
}

// save leaves the history, and Porcupine's view of the episode that breaks the
// grant rule, or else of the last holds on the set.
func (r *run) save(dir string, v verdict) {
	text, err := json.MarshalIndent(struct {
		Violations []string
		History    *history
	}{v.violations, r.history}, "", "\t")
	storetest.Check(r.t, err)
	storetest.Check(r.t, os.MkdirAll(dir, 0o750))
	storetest.Check(r.t, os.WriteFile(filepath.Join(dir, "history.json"), text, 0o600))
	if v.witness == nil {
		holds := slices.DeleteFunc(slices.Clone(r.history.Holds), func(h Hold) bool { return h.Key != "set" || h.Confirmed == 0 })
		v.witness = operations(holds[max(0, len(holds)-200):])
	}
	_, info := porcupine.CheckOperationsVerbose(grantRule, v.witness, time.Minute)
	storetest.Check(r.t, porcupine.VisualizePath(grantRule, info, filepath.Join(dir, "history.html")))
}

func (v verdict) reports(t *testing.T, what string) {
	t.Helper()
	if !slices.ContainsFunc(v.violations, func(s string) bool { return strings.HasPrefix(s, what) }) {
		t.Errorf("the checker does not report %q, but %q", what, v.violations)
	}
}

func TestCheckerSeesLostWritesWithNoFence(t *testing.T) {
	t.Parallel()
	r := startRun(t, single(testredis.Start(t).Server), Job{Seed: *seed}, false)
	for range 3 { // a pause can come just too late
		r.suffer(ttl*3/2, r.pauseWriter())
		r.awaitWork(2 * ttl)
		r.history.mu.Lock()
		v := check(r.history, r.set.elements())
		if r.history.mu.Unlock(); len(v.violations) > 0 {
			break
		}
	}
	r.judge().reports(t, "lost write")
}

func TestCheckerSeesABrokenBackend(t *testing.T) {
	t.Parallel()
	r := startRun(t, single(testredis.Start(t).Server), Job{Seed: *seed, Broken: true}, true)
	r.suffer(ttl / 2)
	v, dir := r.judge(), t.TempDir()
	v.reports(t, "two holders")
	r.save(dir, v)
	if page, err := os.ReadFile(filepath.Join(dir, "history.html")); err != nil || !strings.Contains(string(page), "takes ") {
		t.Errorf("the view shows no grant: %v", err)
	}
}

func TestCheckerSeesTokensFallAndExcusesOnlyFailovers(t *testing.T) {
	hold := func(id string, granted, confirmed time.Duration) Hold {
		return Hold{ID: id, Weight: 1, Limit: 1, Granted: granted * time.Minute, Confirmed: confirmed * time.Minute}
	}
	h := &history{Holds: []Hold{hold("a", 1, 3), hold("b", 2, 4)}, Faults: []Fault{{Began: time.Minute * 3 / 2, Healed: 2 * time.Minute}}}
	h.Holds[0].Token, h.Holds[1].Token = 2, 1
	check(h, nil).reports(t, "two holders")
	h.Faults[0].Forgetful = true
	v := check(h, nil)
	if v.reports(t, "token fell"); v.excused != 1 || len(v.violations) != 1 {
		t.Errorf("after a failover: %+v", v)
	}
}
