package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var tinyPlan = plan{
	repeats: 1,
	window:  10 * time.Millisecond,
	workloads: []workload{
		{name: "single", clients: 1, goroutines: 1, ownKeys: true},
		{name: "parallel", clients: 1, goroutines: 2, ownKeys: true},
		{name: "contended", clients: 2, goroutines: 1, hold: time.Millisecond},
		{name: "hot", clients: 1, goroutines: 2, hold: 50 * time.Microsecond},
	},
	semaphoreClients: 1, mutexClients: 1, permits: 2,
	leases: 10, pooledClients: 3,
	idle: 10 * time.Millisecond, snapshotAge: 10 * time.Millisecond,
}

func TestLockSectionsRewriteOnlyTheirOwnTables(t *testing.T) {
	if testing.Short() || os.Getenv("DSYNC_REQUIRE_SERVERS") != "1" {
		t.Skip("needs every store's server: set DSYNC_REQUIRE_SERVERS=1, without -short")
	}
	t.Parallel()
	old, err := os.ReadFile("../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	generated := regexp.MustCompile(`(?s)(<!-- (?:round trip|ratios|peer wins|details|distant details|growth) -->\n).*?(<!-- end -->)`)
	blank, path := generated.ReplaceAllString(string(old), "$1$2"), filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte(blank), 0o600); err != nil {
		t.Fatal(err)
	}
	b := benchmark{plan: tinyPlan, sections: []string{"loopback", "distant", "growth"}, page: page{path}, out: io.Discard, warm: func() {}}
	if err := b.run(); err != nil {
		t.Fatal(err)
	}

	written, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	text := string(written)
	if generated.ReplaceAllString(text, "$1$2") != blank {
		t.Error("the run changed another part of the page")
	}
	if strings.Contains(text, "-->\n<!-- end -->") {
		t.Error("the run left a table empty")
	}
	want := []string{"Requests to renew", "Connections of a client", "through PgBouncer | ", "The same, with no hand-off"}
	for _, s := range stores {
		want = append(want, s.name+" | Time for each grant", s.name+" | Bytes for each grant", s.name+" | Time for each permit")
		for _, w := range tinyPlan.workloads {
			want = append(want, s.name+" "+w.name+" | dsync |", s.name+" "+w.name+", 2 ms | dsync |")
		}
	}
	for _, row := range want {
		if !strings.Contains(text, row) {
			t.Errorf("the page lacks %q", row)
		}
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "page.png")); err != nil {
		t.Error(err)
	}
}

func TestAFailingLockLeavesTheRestOfItsCell(t *testing.T) {
	fake := func(name string, r role, err error) contender {
		return contender{name: name, role: r, requests: func() int { return 0 }, connect: func(workload) client {
			return client{lock: func(string) lock {
				calls := 0
				return func(ctx context.Context) (func() error, error) {
					if ctx.Done() == nil || ctx.Err() != nil {
						t.Error("the lock got a context that is not live, or cannot be cancelled")
					}
					if calls++; calls == 1 {
						return func() error { return nil }, nil
					}
					return func() error { return nil }, err
				}
			}}
		}}
	}
	c := tinyPlan.measureCell(cell{workload: tinyPlan.workload("parallel")},
		[]contender{fake("broken", peer, errors.New("no luck")), fake("dsync", subject, nil), fake("sound", peer, nil)})
	for _, r := range c.results {
		if broken := r.name == "broken"; (r.failure != nil) != broken || (r.samples == nil) != broken {
			t.Errorf("%s has %d samples and the failure %v", r.name, len(r.samples), r.failure)
		}
	}
	if _, ok := c.compare(); ok {
		t.Error("the cell has a ratio, although the peer that failed might be the fastest")
	}
}

func TestAttemptLeavesAStuckMeasurementBehind(t *testing.T) {
	stuck := make(chan bool)
	defer close(stuck)
	if _, err := attempt(time.Millisecond, func(context.Context) bool { return <-stuck }); err == nil {
		t.Error("got no error")
	}
}

func TestRatioIsToTheRivalButAnyPeerCanWin(t *testing.T) {
	at := func(name string, r role, rate float64) result {
		return result{contender: contender{name: name, role: r}, samples: []sample{{rate: rate}}}
	}
	cells := []cell{{
		store: store{name: "S", rivals: map[string]string{"w": "slow"}}, workload: workload{name: "w"},
		results: []result{at("dsync", subject, 100), at("slow", peer, 50), at("fast", peer, 400), at("floor", variant, 900)},
	}}
	if got, want := ratios(cells), "| S w | 100 | slow, 50 | **2.00** | | | |\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got %q; want the row %q", got, want)
	}
	if got, want := peerWins(cells), "| S w | loopback | fast | 4.00× | No |"; !strings.Contains(got, want) {
		t.Errorf("got %q; want the row %q", got, want)
	}
}
