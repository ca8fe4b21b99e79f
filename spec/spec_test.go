package spec

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

var full = flag.Bool("full", false, "also check the large configurations, which takes minutes")

// A size says when a search runs, and how it is built.
type size struct {
	needsFull bool
	optimize  string // for gcc; a small search takes less time than optimizing it would
	hashBits  string // for the verifier; it affects only speed
}

var (
	small = size{false, "-O0", "-w20"}
	large = size{true, "-O2", "-w24"}
)

// A property is one that common.pml defines.
type property struct {
	name    string // its value for -DONLY
	failure string // what the verifier prints when it does not hold
}

var (
	exclusion   = property{"EXCLUSION", "assertion violated exclusion"}
	toldFirst   = property{"TOLD_FIRST", "assertion violated toldFirst"}
	tokenOrder  = property{"TOKEN_ORDER", "assertion violated tokenOrder"}
	grantsStand = property{"GRANTS_STAND", "assertion violated grantsStand"}
	served      = property{"SERVED", "acceptance cycle"}
)

// TestSound checks every property in every reachable state.
func TestSound(t *testing.T) {
	requireSpin(t)
	for _, c := range []struct {
		model, defines string
		size           size
	}{
		{"lease", "CLIENTS=2 FAULTS=1", small},
		{"lease", "CLIENTS=2 FAULTS=1 CALLERS=1 RWMUTEX PER_CLAIM", small},
		{"record", "CLIENTS=2 FAULTS=1", small},

		{"lease", "CLIENTS=2 FAULTS=2", large},
		{"lease", "CLIENTS=2 FAULTS=2 PER_CLAIM", large},
		{"lease", "CLIENTS=3 FAULTS=1", large},
		{"lease", "CLIENTS=3 FAULTS=1 RWMUTEX", large},
		{"lease", "CLIENTS=3 FAULTS=1 SEMAPHORE", large},
		{"record", "CLIENTS=2 FAULTS=2", large},
		{"record", "CLIENTS=2 FAULTS=1 SWEEP", large},
		{"record", "CLIENTS=2 FAULTS=1 LATEST_START", large},
		{"record", "CLIENTS=3 FAULTS=1 TTL=3 NO_PEER_WATCH", large},
	} {
		t.Run(c.model+" "+c.defines, func(t *testing.T) {
			report := verify(t, c.model, c.defines, c.size)
			if !strings.Contains(report, "errors: 0\n") || cutShort.MatchString(report) || !exhaustive.MatchString(report) {
				t.Fatalf("want a complete search with no errors, got:\n%s", report)
			}
		})
	}
}

// TestBroken takes one mechanism out, and requires that the property which rests on it fails.
func TestBroken(t *testing.T) {
	requireSpin(t)
	for _, c := range []struct {
		model, bug, defines string
		breaks              property
		size                size
	}{
		{"lease", "OWN_LIMIT", "FAULTS=1 RWMUTEX", exclusion, small},
		{"lease", "EXPIRY_NOT_ATOMIC", "FAULTS=1", exclusion, small},
		{"lease", "GRANT_UNCHECKED", "FAULTS=2 CALLERS=1", exclusion, large},
		{"lease", "LATE_REPLY_EXTENDS", "FAULTS=2 CALLERS=1 PER_CLAIM", exclusion, large},
		{"lease", "HANDOFF_UNCHECKED", "FAULTS=1", exclusion, small},
		{"lease", "DEADLINE_FROM_REPLY", "FAULTS=2 CALLERS=1", toldFirst, small},
		{"lease", "NO_LEAD_AFTER_LOSS", "FAULTS=1", toldFirst, small},
		{"lease", "HANDOFF_SAME_TOKEN", "FAULTS=1", tokenOrder, small},
		{"lease", "SEQ_RESTARTS", "FAULTS=1", tokenOrder, small},
		{"lease", "RENEWAL_REVIVES", "FAULTS=1", grantsStand, small},
		{"lease", "KEEP_LATE_CLAIMS", "FAULTS=1", served, small},
		{"lease", "NO_EXPIRY", "FAULTS=1", served, small},

		{"record", "DELETE_WITHOUT_CAS", "FAULTS=1", exclusion, small},
		{"record", "RENEW_WITHOUT_CAS", "FAULTS=1 SWEEP", exclusion, small},
		{"record", "KEY_WITHOUT_CAS", "FAULTS=1", exclusion, small},
		{"record", "TIMER_NOT_RESTARTED", "FAULTS=1", toldFirst, small},
		{"record", "SEQ_RESTARTS", "FAULTS=1", tokenOrder, small},
		{"record", "KEEP_DEAD_CLAIMS", "FAULTS=1", served, small},
	} {
		t.Run(c.model+" "+c.bug, func(t *testing.T) {
			report := verify(t, c.model, "BUG_"+c.bug+" ONLY="+c.breaks.name+" "+c.defines, c.size)
			if !strings.Contains(report, "pan:1: "+c.breaks.failure) {
				t.Fatalf("want %q, got:\n%s", c.breaks.failure, report)
			}
		})
	}
}

var (
	// The verifier exits with 0, and may count no errors, even when it has hit a limit.
	cutShort   = regexp.MustCompile(`(?i)too small|not completed|out of memory|MEMLIM bound`)
	exhaustive = regexp.MustCompile(`(?m)^Full statespace search`)
	states     = regexp.MustCompile(`(\S+) states, stored`)
	memory     = regexp.MustCompile(`(\d+)\.\d+\s+total actual memory usage`)
)

func requireSpin(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short skips the model checker")
	}
	for _, program := range []string{"spin", "gcc"} {
		switch _, err := exec.LookPath(program); {
		case err == nil:
		case os.Getenv("DSYNC_REQUIRE_SERVERS") == "1":
			t.Fatalf("%v; make packages installs it", err)
		default:
			t.Skipf("%v; make packages installs it", err)
		}
	}
}

// verify builds the verifier for a model, runs it, and returns its report. defines
// lists preprocessor definitions, with spaces between them.
func verify(t *testing.T, model, defines string, size size) string {
	t.Helper()
	if size.needsFull && !*full {
		t.Skip("needs -full")
	}
	dir := t.TempDir()
	// Spin writes beside the model. Reading the files here also lets go test see that they changed.
	if err := os.CopyFS(dir, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	var cpu time.Duration
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		return string(out)
	}

	var flags []string
	for define := range strings.FieldsSeq(defines) {
		flags = append(flags, "-D"+define)
	}
	run("spin", append(flags, "-a", model+".pml")...)
	// Partial order reduction gains nothing here, since every step uses global state.
	// Bounds checks are slow. The models assert the indexes that are not fixed by their size.
	run("gcc", size.optimize, "-w", "-DNOREDUCE", "-DNOFAIR", "-DNOBOUNDCHECK", "-DMEMLIM=3500", "-o", "pan", "pan.c")
	report := run("./pan", "-a", "-n", "-m10000", size.hashBits)

	if s, m := states.FindStringSubmatch(report), memory.FindStringSubmatch(report); s != nil && m != nil {
		t.Logf("%s states, %s MB, %.1f s of CPU", s[1], m[1], cpu.Seconds())
	}
	return report
}
