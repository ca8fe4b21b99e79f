//go:build unix

package torture

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/torture/worker"
)

// This file tests the checks, on broken runs and on doctored histories.

func (v verdict) hasAll(prefixes ...string) bool {
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(v.violations, func(s string) bool { return strings.HasPrefix(s, prefix) }) {
			return false
		}
	}
	return true
}

func (v verdict) reports(t *testing.T, what string) {
	t.Helper()
	if !v.hasAll(what) {
		t.Errorf("the checker does not report %q, but %q", what, v.violations[:min(10, len(v.violations))])
	}
}

func TestCheckerSeesLostWritesWithNoFence(t *testing.T) {
	t.Parallel()
	r := newRun(t, single(testredis.Start(t).Server), false)
	r.orders.Plain = true
	r.start()
	for range 3 { // a pause can come just too late
		r.suffer(ttl*3/2, r.pauseWriter())
		r.awaitWork(2 * ttl)
		if len(r.checkSoFar().violations) > 0 {
			break
		}
	}
	r.judge().reports(t, "lost write")
}

func TestCheckerSeesABrokenBackend(t *testing.T) {
	t.Parallel()
	r := newRun(t, single(testredis.Start(t).Server), true)
	r.orders.Broken, r.orders.Plain = true, true
	r.start()
	r.suffer(ttl / 2)
	v, dir := r.judge(), t.TempDir()
	v.reports(t, "two holders")
	r.save(dir, v)
	if page, err := os.ReadFile(filepath.Join(dir, "history.html")); err != nil || !strings.Contains(string(page), "takes ") {
		t.Errorf("the view shows no grant: %v", err)
	}
}

func TestCheckerSeesTokensFallAndExcusesOnlyFailovers(t *testing.T) {
	hold := func(id uint64, granted, confirmed time.Duration) Hold {
		return Hold{ID: id, Weight: 1, Limit: 1, Granted: granted * time.Minute, Confirmed: confirmed * time.Minute}
	}
	h := &history{Holds: []Hold{hold(1, 1, 3), hold(2, 2, 4)}, Faults: []Fault{{Began: time.Minute * 3 / 2, Healed: 2 * time.Minute}}}
	h.Holds[0].Token, h.Holds[1].Token = 2, 1
	check(h, nil).reports(t, "two holders")
	h.Faults[0].Forgetful = true
	v := check(h, nil)
	if v.reports(t, "token fell"); v.excused != 1 || len(v.violations) != 1 {
		t.Errorf("after a failover: %+v", v)
	}
}

// Workers in namespaces of their own are as if the store had kept nothing between them.
func TestCheckerSeesWorkersThatShareNothing(t *testing.T) {
	t.Parallel()
	r := newRun(t, single(testredis.Start(t).Server), true)
	r.split = true
	r.start()
	want := []string{"two holders of gate", "two holders of job", "two holders of shard/", "rate exceeded", "run after a success of once/", "run after a success of job"}
	var v verdict
	for end := time.Now().Add(time.Minute); time.Now().Before(end) && !v.hasAll(want...); time.Sleep(time.Second) {
		v = r.checkSoFar()
	}
	for _, what := range want {
		v.reports(t, what)
	}
}

func TestCheckerSeesRunsAfterASuccess(t *testing.T) {
	failover := Fault{Began: 90 * time.Second, Healed: 91 * time.Second, Forgetful: true}
	for name, c := range map[string]struct {
		succeeded            bool
		due                  int64 // of the second run; the first has 5
		fault                Fault
		violations, repeated int
	}{
		"a retry":                    {due: 5},
		"the next due time":          {succeeded: true, due: 6},
		"the same due time":          {succeeded: true, due: 5, violations: 1},
		"an earlier due time":        {succeeded: true, due: 4, violations: 1},
		"a failover between":         {succeeded: true, due: 5, fault: failover, repeated: 1},
		"another fault between":      {succeeded: true, due: 5, fault: Fault{Began: failover.Began, Healed: failover.Healed}, violations: 1},
		"a failover before the mark": {succeeded: true, due: 5, fault: Fault{Began: 1, Healed: 2, Forgetful: true}, violations: 1},
	} {
		v := check(&history{Faults: []Fault{c.fault}, Holds: []Hold{
			{Weight: 1, Limit: 1, Token: 1, Granted: time.Minute, Confirmed: time.Minute, Due: 5, Succeeded: c.succeeded},
			{Weight: 1, Limit: 1, Token: 2, Granted: 2 * time.Minute, Confirmed: 2 * time.Minute, Due: c.due},
		}}, nil)
		if len(v.violations) != c.violations || v.repeated != c.repeated {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestCheckerKeepsTheRatesBoundExactly(t *testing.T) {
	burst, interval := worker.GateRate.Burst, worker.GateRate.Per/time.Duration(worker.GateRate.N)
	for name, c := range map[string]struct {
		burst          int
		interval, wait time.Duration
		fault          Fault
		violations     int
	}{
		"at the bound":              {burst: burst, interval: interval},
		"one more in the burst":     {burst: burst + 1, interval: 2 * interval, violations: 1},
		"a little too fast":         {burst: 1, interval: interval * 95 / 100, violations: 1},
		"bunched by slow replies":   {burst: burst + 1, interval: 2 * interval, wait: interval},
		"one more, in a failover":   {burst: burst + 1, interval: interval, fault: Fault{Began: time.Minute, Healed: time.Minute, Forgetful: true}},
		"too fast after a failover": {burst: 1, interval: interval / 2, fault: Fault{Began: time.Minute, Healed: time.Minute, Forgetful: true}, violations: 1},
	} {
		h := &history{Faults: []Fault{c.fault}}
		for i := range 200 {
			at := time.Minute + time.Duration(i) + time.Duration(max(0, i+1-c.burst))*c.interval
			h.Holds = append(h.Holds, Hold{Key: worker.GateKey, Weight: 1, Limit: 2, Token: dsync.Token(i), Asked: at - c.wait, Granted: at, Confirmed: at})
		}
		if v := check(h, nil); len(v.violations) != c.violations {
			t.Errorf("%s: %q", name, v.violations)
		}
	}
}

func TestCheckerAgreesWithPorcupine(t *testing.T) {
	r := rand.New(rand.NewPCG(*seed, 0))
	outcomes := make(map[bool]int)
	for range 1000 {
		var holds []Hold
		at := time.Duration(1)
		for id := range uint64(6) {
			at += worker.UpTo(r, 10)
			limit := pick(r, []int64{1, 3, 4, dsync.Unlimited})
			holds = append(holds, Hold{ID: id, Weight: min(limit, 1+r.Int64N(2)), Limit: limit, Granted: at, Confirmed: at + worker.UpTo(r, 8)})
		}
		var v verdict
		v.checkRule(holds, nil)
		legal := porcupine.CheckOperations(grantRule, operations(holds))
		if outcomes[legal]++; legal != (v.violations == nil) {
			t.Fatalf("Porcupine says %v of %+v, and the checker %q", legal, holds, v.violations)
		}
	}
	if len(outcomes) != 2 {
		t.Errorf("the histories are all alike: %v", outcomes)
	}
}

func TestHandOffsAreNotCountedAsGrants(t *testing.T) {
	h := new(history)
	for _, token := range []int64{engine.Token(1, 0), engine.Token(1, 1), engine.Token(2, 0)} {
		h.Holds = append(h.Holds, Hold{Key: "a", Token: dsync.Token(token)}, Hold{Key: "b", Token: dsync.Token(token)})
	}
	if n := h.countGrants(); n != 4 {
		t.Errorf("%d grants, want 4", n)
	}
}

func TestCheckerSeesThePromotionOfAnAsynchronousStandby(t *testing.T) {
	if !*full {
		t.Skip("needs -full")
	}
	r := newRun(t, paired(testpostgres.StartPair(t, "-c", "synchronous_standby_names=")), true)
	r.orders.Load = usualLoad
	r.start()
	for range 10 {
		r.suffer(ttl/4, r.pickNamed("promote"))
		if v := r.checkSoFar(); len(v.violations) > 0 {
			t.Log(v.violations[0])
			return
		}
	}
	t.Error("the checker reports nothing")
}

func (r *run) checkSoFar() verdict {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	return check(r.history, r.set.elements())
}
