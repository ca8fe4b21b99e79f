package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "plant bugs in a copy of the source, and expect the simulation to catch each")

// A bug replaces one piece of a file. When the file changes, so must the bug.
type bug struct {
	name     string
	breaks   promise
	file     string // from the root of the module
	old, new string
}

var bugs = []bug{
	{"a holder is told late", toldFirst, "internal/engine/renewal.go",
		"s.ttl - max(lossLead(s.ttl), leastLead(s.longest))", "s.ttl - s.ttl/50"},
	{"a lost claim is removed at once", toldFirst, "internal/engine/state.go",
		"time.AfterFunc(lossLead(cl.session.longest), ", "time.AfterFunc(0, "},
	{"a claim that lands late is leaked", noOrphans, "internal/engine/renewal.go",
		"cl.become(leaving)", "cl.become(removed)"},
	{"a hand-off repeats the token", fencing, "internal/engine/queue.go",
		"Token(cl.Seq, cl.handoffs)", "Token(cl.Seq, 0)"},
	{"a hand-off goes to the newest waiter", fair, "internal/engine/queue.go",
		"cl.handoffs++\n", `cl.handoffs++
		if first, last := q.head, q.tail; first != last && last.Shape == Exclusive {
			q.tail, last.prev.next = last.prev, nil
			q.head, last.prev, last.next, first.prev = last, nil, first, last
		}
		`},
	{"a reader hands its claim to a writer", exclusion, "internal/engine/queue.go",
		"cl.Limit != 1 || ", ""},
	{"a failed renewal is retried late", ridesOut, "internal/engine/session.go",
		"s != nil && e.renewErr == nil {\n\t\t\twait = ", "s != nil {\n\t\t\twait = e.TTL/4 + "},
	{"a near store's patience is used for all", trueErrors, "internal/engine/timing.go",
		"max(4*trip, leastPatience)", "leastPatience"},
	{"Shutdown frees a held claim", shuttingDown, "internal/engine/shutdown.go",
		"if e.left == 0 {\n\t\t\tctx, cancel := context.WithTimeout(e.farewell,", "if true {\nctx, cancel := context.WithTimeout(context.Background(),"},
	{"Release does not wait for its retry", releasing, "internal/engine/lease.go",
		"err = e.awaitRemoval(ctx, leftovers)", "_, err = ctx, nil"},
	{"Do hides a loss", doAndRun, "internal/engine/work.go",
		"errors.Is(err, ErrLost) || errors.Is(err, ErrClosed)", "errors.Is(err, ErrClosed)"},
	{"Lock trusts its lease alone", syncMethods, "internal/engine/locker.go",
		"return len(k.leases) > 0", "return false"},
	{"Observe misses changes", observing, "internal/engine/observe.go",
		"(!seen || !same(current, last))", "(!seen || !same(current, last) && same(current, zero))"},
	{"an evicted holder is not told", evicting, "internal/engine/renewal.go",
		"case cl.expected:", "case cl.expected && cl.state != held:"},
	{"a key may be too long", exactKeys, "target.go",
		"len(key) > maxKey", "len(key) > maxKey+1"},
	{"a rate's queue hangs behind a waiter that has left", liveness, "internal/rate/op.go",
		"if !o.taken {\n\t\tb.unreserve(o)", "if !o.taken && !o.abandoned {\n\t\tb.unreserve(o)"},
	{"a bucket holds one token too many", rateBound, "internal/rate/rate.go",
		"interval * time.Duration(max(l.Rate.Burst, 1))", "interval * time.Duration(l.Rate.Burst+1)"},
	{"a refund is sent twice", refundedOnce, "internal/rate/op.go",
		"gives && inDoubt", "gives && false"},
	{"a part is not given back", givingBack, "internal/rate/call.go",
		"if undo := k.parts[i].release(); undo != nil {", "if i > 0 {\ncontinue\n} else if undo := k.parts[i].release(); undo != nil {"},
	{"a refusal is repeated for too long", rateAnswers, "internal/rate/bucket.go",
		"now.Sub(b.view.sent) < staleness", "now.Sub(b.view.sent) < 5*staleness"},
	{"a sleeper ignores a pause", pausing, "internal/rate/sleep.go",
		"if v.paused != mine.paused &&", "if false &&"},
	{"a sleeper misses tokens that come back", rateOrder, "internal/rate/sleep.go",
		"const pollPeriod = time.Second", "const pollPeriod = time.Minute"},
	{"a rate's newest waiter goes first", rateOrder, "internal/rate/bucket.go",
		"cmp.Compare(a.arrival, b.arrival)", "cmp.Compare(b.arrival, a.arrival)"},
	{"a rate's cells are kept for an hour", leftovers, "internal/rate/cells.go",
		"-p.now) + backend.KeepFull", "-p.now) + time.Hour"},
	{"a job does not look at its mark again", runsOnce, "internal/job/do.go",
		"case err == nil && !due:", "case err == nil && !due && false:"},
	{"MultiMutex watches only its last lease", multiKeys, "internal/engine/multi.go",
		"Bind(values, leases...)", "Bind(context.WithoutCancel(values), leases[len(leases)-1])"},
	{"WithMaxHold skips a hand-off", holdLimit, "internal/engine/hold.go",
		"if l.released || e.life", "if l.released || l.claim.handoffs > 0 || e.life"},
	{"hung work keeps its key for too long", holdLimit, "internal/engine/hold.go",
		"promisedLead(cl.session.longest)", "lossLead(cl.session.longest)"},
	{"Lock obeys WithMaxHold", exclusion, "target.go",
		"Key: t.key, Label: t.label}", "Key: t.key, Label: t.label, MaxHold: t.maxHold}"},
	{"SetValue sends the old value", editing, "internal/engine/value.go",
		"cl.Value = value", "_ = value"},
	{"a late request undoes a later value", editing, "backend/memory/session.go",
		"strconv.Itoa(c.edits) != stamp", "false"},
	{"a group hides its oldest member", membership, "internal/group/group.go",
		"queue[:backend.Granted(queue)]", "queue[min(1, len(queue)/3):backend.Granted(queue)]"},
	{"a leader never yields", ranking, "internal/group/priority.go",
		"c.lease.Preempt()", ""},
	{"a leader yields to an equal", ranking, "internal/group/priority.go",
		"return c.outranked(v.Members) })", "return c.outranked(v.Members) || len(v.Members) > 1 && v.Members[1].Value == v.Members[0].Value })"},
	{"the lead passes through the standbys", ranking, "internal/group/priority.go",
		"priority > c.priority", "priority > c.priority && c.leads"},
	{"a preempted lease is lost", ridesOut, "internal/engine/lease.go",
		"l.end(KeyError(ErrPreempted, l.key, nil))", "l.claim.lose(ErrPreempted)"},
	{"a shard is released before its work returns", contexts, "internal/shard/task.go",
		"t.lease.Preempt()", "_ = t.lease.Release()"},
	{"a worker keeps its surplus", shardsSettle, "internal/shard/worker.go",
		"seated && !share.has(i) || ", "seated && !share.has(i) && t.lease == nil || "},
	{"the odd shards always go to the youngest", fewestMoves, "internal/shard/assign.go",
		"len(claims[w]) > least", "false"},
	{"a worker ignores another n", shardCounts, "internal/shard/plan.go",
		"self < 0 || p.rivalCount() != 0", "self < 0"},
	{"a leaver's shards are not kept", shardsKept, "internal/shard/plan.go",
		"now.Add(p.delay)", "now.Add(p.delay / 100)"},
	{"the pause before f does not grow", shardWork, "internal/shard/task.go",
		"min(2*pause, longestPause)", "firstPause"},
	{"Run does not wait for f", doAndRun, "internal/shard/worker.go",
		"w.running.Wait()", ""},
	{"a worker stays in its group", noOrphans, "internal/group/seat.go",
		"s.engine.ReleaseUnused(ctx, s.lease)", ""},
	{"a settled worker reads too often", quiet, "internal/group/seat.go",
		"readPeriod = time.Second", "readPeriod = time.Second / 2"},
	{"a lease is dated from the grant of its claim", snapshotting, "internal/engine/acquire.go",
		"w.lease.deliver(time.Now())", "w.lease.deliver(w.lease.claim.granted)"},
	{"a waiter that gives up stays listed", snapshotting, "internal/engine/waiter.go",
		"w.lease.Unlist()", ""},
	{"an idle key's queue is kept", leftovers, "internal/engine/queue.go",
		"delete(q.engine.queues, q.key)", ""},
	{"a job skips a due time within the catch-up", jobKept, "internal/job/decide.go",
		"now-max(latest, s.ended) <=", "now-latest <="},
	{"a job ignores the catch-up", jobOnTime, "internal/job/decide.go",
		"<= int64(p.CatchUp)", "<= 100*int64(p.CatchUp)"},
	{"a slow replica takes over early", jobOnTime, "internal/job/decide.go",
		"s.phase == running && now < s.due", "false"},
	{"a job counts from when it started", jobOnTime, "internal/job/runner.go",
		"cursor: d.at, due: d.at", "cursor: seen.now, due: d.at"},
	{"a job's success is retried", jobOnce, "internal/job/decide.go",
		"(s.phase == failed || s.phase == overdue) &&", "s.phase != fresh &&"},
	{"a job has one retry too many", jobTries, "internal/job/decide.go",
		"s.failures <= p.Retries", "s.failures <= p.Retries+1"},
	{"an interrupted try is used up", jobTries, "internal/job/runner.go",
		"return nil // it was interrupted", "return j.end(ctx, started, failed) // it was interrupted"},
	{"hung work does not use up its try", jobTries, "internal/job/runner.go",
		"_ = j.end(ctx, started, overdue)", ""},
	{"a job runs under a shared lease", jobAlone, "job.go",
		"engine.Exclusive", "engine.Shared"},
	{"WithMaxHold replaces the outcome of work that has returned", jobLast, "internal/job/runner.go",
		"l.LiftHold() // the time", "// the time"},
	{"Last leaves out the error", jobLast, "internal/job/last.go",
		"err == nil && s.phase == failed", "false"},
	{"an idle job polls", jobIdle, "internal/job/runner.go",
		"time.Duration(d.at-seen.clock())", "min(time.Minute, time.Duration(d.at-seen.clock()))"},
	{"a retried Done marks the next batch", latching, "internal/latch/latch.go",
		"e.Sleep(ctx, e.RetryPause(conflicts+1))", "return l.Done(ctx, e, r, part, retention)"},
	{"Reset empties a latch's cell", latching, "internal/latch/latch.go",
		"state{batch: first.next()}.encode()", `""`},
	{"Done gives up after a conflict", latching, "internal/latch/latch.go",
		"st.done.has(part) && (retention == 0 || conflicts > 0)", "conflicts > 0"},
	{"a session's record is deleted early", toldFirst, "internal/record/peer.go",
		"Add(d.TTL)", "Add(d.TTL * 3 / 4)"},
	{"a newcomer trusts the servers' clocks to agree", ridesOut, "internal/record/clock.go",
		"time.Second + StoreSkew", "time.Second"},
	{"a session misses that a key has lost its tag", evicting, "internal/record/key.go",
		"if known {", "if known || c.Left {"},
	{"a waiter on records is granted one place early", exclusion, "internal/record/wait.go",
		"case i < holders:", "case i <= holders:"},
	{"a swap that loses a race writes anyway", rateBound, "internal/record/cell.go",
		"if value == from {", "if value == from || fresh {"},
}

func TestPlantedBugsMatchTheSource(t *testing.T) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) { b.overlay(t) })
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("it compiles and runs the simulation once for each bug; ask for it with -planted")
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			report := regexp.MustCompile(`sim: (\d+) seeds broke ` + regexp.QuoteMeta(string(b.breaks)))
			fleets := fmt.Sprint("-fleets=", strings.HasPrefix(b.file, "internal/shard/") || b.breaks == ranking || b.breaks == quiet)
			scripts := fmt.Sprint("-scripts=", slices.Contains([]promise{jobKept, jobOnce, jobOnTime, jobAlone, jobTries, jobLast, jobIdle, latching}, b.breaks))
			records := fmt.Sprint("-records=", strings.HasPrefix(b.file, "internal/record/"))
			var out []byte
			for _, seeds := range []string{"40", "200", "2000"} { // a few bugs show in only one seed of a hundred
				// The simulation is meant to fail, and its output says how.
				out, _ = exec.Command("go", "test", "-overlay", b.overlay(t), "-vet=off", "-run", "^TestSimulation$", ".", "-seeds", seeds, fleets, scripts, records).CombinedOutput()
				if caught := report.FindSubmatch(out); caught != nil {
					t.Logf("%s of %s seeds broke %s", caught[1], seeds, b.breaks)
					return
				}
			}
			t.Fatalf("no seed broke %s:\n%s", b.breaks, out[max(0, len(out)-2000):])
		})
	}
}

// overlay returns a file for the -overlay flag of go test, which plants the bug.
func (b bug) overlay(t *testing.T) string {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path, err := filepath.Abs(filepath.Join("..", "..", b.file))
	must(err)
	source, err := os.ReadFile(path)
	must(err)
	if n := strings.Count(string(source), b.old); n != 1 {
		t.Fatalf("%s has %q %d times; change the bug so that it matches once", b.file, b.old, n)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(changed, []byte(strings.Replace(string(source), b.old, b.new, 1)), 0o600))
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	must(err)
	must(os.WriteFile(overlay, replace, 0o600))
	return overlay
}
