package redis_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func openSession(t *testing.T, url string) backend.Spender {
	return sessionOn(t, rueidis.MustParseURL(url))
}

func sessionOn(t *testing.T, opt rueidis.ClientOption) backend.Spender {
	opt.DisableCache = true
	client, err := rueidis.NewClient(opt)
	storetest.Check(t, err)
	t.Cleanup(client.Close)
	s, err := redis.New(client).Open(t.Context(), backend.Config{Namespace: "dsync", TTL: time.Minute})
	storetest.Check(t, err)
	t.Cleanup(s.Close)
	return s.(backend.Spender)
}

func take(key string, interval time.Duration, burst int) backend.Step {
	span := interval * time.Duration(burst)
	return backend.Step{Key: key, Action: backend.Take, Interval: interval, Span: span, Cost: interval, Count: 1, Limit: span}
}

func spend(t *testing.T, s backend.Spender, steps ...backend.Step) []backend.Outcome {
	t.Helper()
	outcomes, err := s.Spend(t.Context(), steps)
	storetest.Check(t, err)
	return outcomes
}

// takesInOrder sends a full batch with two steps for each key. Only the first of
// the two finds a token.
func takesInOrder(t *testing.T, s backend.Spender, prefix string) {
	t.Helper()
	steps := make([]backend.Step, backend.MaxSteps)
	for i := range steps {
		steps[i] = take(fmt.Sprint(prefix, i%(len(steps)/2)), time.Hour, 1)
	}
	for i, o := range spend(t, s, steps...) {
		if o.Err != nil || (o.Taken == 1) != (i < len(steps)/2) {
			t.Fatalf("step %d gives %+v", i, o)
		}
	}
}

// A Lua number holds only 104 days of ns, so this uses durations of every size.
func TestHeavySpendIsExactAtEverySize(t *testing.T) {
	server := testredis.Start(t)
	s, dice := openSession(t, server.URL), rand.New(rand.NewPCG(1, 2))
	upTo := func(most time.Duration) time.Duration {
		return 1 + time.Duration(dice.Int64N(max(1, int64(most)>>dice.IntN([]int{12, 60}[dice.IntN(2)]))))
	}
	for round := range 400 {
		key, usual := strconv.Itoa(round), upTo(backend.MaxAhead/32)
		steps := make([]backend.Step, 12)
		for i := range steps {
			step := take(key, usual, 1+dice.IntN(7))
			if round%2 == 0 && dice.IntN(4) == 0 {
				step = take(key, upTo(backend.MaxAhead/32), 1+dice.IntN(7))
			}
			step.Count, step.Full = 1+dice.IntN(9), time.Now().Add(upTo(8*usual)).UnixNano()
			step.Limit = []time.Duration{step.Span, step.Span - 1, upTo(backend.MaxAhead), backend.MaxAhead}[dice.IntN(4)]
			if dice.IntN(3) == 0 {
				step.Action = backend.Action(dice.IntN(int(backend.Reset) + 1))
			}
			steps[i] = step
		}
		var model backend.Bucket
		for i, got := range spend(t, s, steps...) {
			after, want := model.Apply(steps[i], got.Now)
			if got != want {
				t.Fatalf("%+v on %+v gives %+v, want %+v", steps[i], model, got, want)
			}
			model = after
		}
	}
}

// The script changes a busy bucket's cells in place, even if it has been full for a moment.
func TestTakesInQuickSuccessionAreExact(t *testing.T) {
	server := testredis.Start(t)
	s := openSession(t, server.URL)
	for _, interval := range []time.Duration{7, 100_003, 70_000_001} {
		var model backend.Bucket
		step := take(interval.String(), interval, 40)
		for step.Count = 1; step.Count < 30; step.Count++ {
			got := spend(t, s, step)[0]
			after, want := model.Apply(step, got.Now)
			if got != want {
				t.Fatalf("%+v on %+v gives %+v, want %+v", step, model, got, want)
			}
			model = after
			name := "dsync:c:{rate:" + step.Key + "}"
			rate, note := model.Cells()
			// The cells may have expired if the test was held up.
			if cells := server.Command("MGET", name, name+":note"); !slices.Equal(cells, []string{rate, note}) && time.Since(time.Unix(0, got.Now)) < backend.KeepFull/2 {
				t.Fatalf("the cells hold %q, want %q and %q", cells, rate, note)
			}
		}
	}
}

func TestUndoIsLimitedOnlyByALaterReset(t *testing.T) {
	s := openSession(t, testredis.Start(t).URL)
	for key, later := range map[string]bool{"same": false, "later": true} {
		step := take(key, time.Hour, 5)
		reset, undo := step, step
		reset.Action, undo.Action = backend.Reset, backend.Undo
		var model backend.Bucket
		do := func(step backend.Step) backend.Outcome {
			got := spend(t, s, step)[0]
			after, want := model.Apply(step, got.Now)
			if model = after; got != want {
				t.Fatalf("%+v gives %+v, want %+v", step, got, want)
			}
			return got
		}
		do(reset)
		taken := do(step)
		if undo.Full, undo.Paused = taken.Full, taken.Paused; later {
			undo.Paused--
		}
		do(undo)
	}
}

func TestRateCellsExpireOnceTheBucketIsFull(t *testing.T) {
	server := testredis.Start(t)
	pause := take("paused", time.Minute, 1)
	pause.Action, pause.Cost = backend.Pause, 59*time.Minute
	steps := []backend.Step{pause, take("taken", time.Hour, 1)}
	for range 20 { // most of these change the cells in place, and some reach a new second
		steps = append(steps, take("busy", 300*time.Millisecond, 20))
	}
	outcomes := spend(t, openSession(t, server.URL), steps...)
	for _, i := range []int{0, 1, len(steps) - 1} {
		rate := "dsync:c:{rate:" + steps[i].Key + "}"
		for _, key := range []string{rate, rate + ":note"} {
			asked := time.Now()
			left, err := time.ParseDuration(server.Command("PTTL", key)[0] + "ms")
			storetest.Check(t, err)
			least := time.Unix(0, outcomes[i].Full).Add(backend.KeepFull)
			const slack = 100 * time.Millisecond // Redis counts from the start of the script
			if time.Now().Add(left+slack).Before(least) || asked.Add(left).After(least.Add(2*time.Second)) {
				t.Errorf("%s expires in %v, and should last for %v", key, left, time.Until(least))
			}
		}
	}
}

func TestCellOfAnotherTypeFailsOnlyItsStep(t *testing.T) {
	server := testredis.Start(t)
	planted := []string{"dsync:c:{rate:a}", "dsync:c:{rate:b}:note"}
	for _, key := range planted {
		server.Command("HSET", key, "field", "value")
	}
	got := spend(t, openSession(t, server.URL), take("a", time.Hour, 1), take("b", time.Hour, 1), take("c", time.Hour, 1))
	if !backend.IsPermanent(got[0].Err) || !backend.IsPermanent(got[1].Err) || got[2].Taken != 1 {
		t.Errorf("got %+v", got)
	}
	for _, key := range planted {
		if fields := server.Command("HGETALL", key); !slices.Equal(fields, []string{"field", "value"}) {
			t.Errorf("%s holds %q", key, fields)
		}
	}
}

func TestBatchIsOneScriptCall(t *testing.T) {
	server := testredis.Start(t)
	s, a := openSession(t, server.URL), newAdmin(t, server.Addr)
	takesInOrder(t, s, "uncached")
	before := a.scripts()
	takesInOrder(t, s, "cached")
	if got := a.scripts() - before; got != 1 {
		t.Errorf("a batch made %d requests", got)
	}
}

func TestSpendNeedsOnlyTheListedRights(t *testing.T) {
	server := testredis.Start(t)
	s := openSession(t, asUser(t, server.URL, "resetkeys ~dsync:q:* ~dsync:c:{rate:ours*", server))
	takesInOrder(t, s, "ours")
	got := spend(t, s, take("ours", time.Hour, 1), take("theirs", time.Hour, 1))
	if got[0].Taken != 1 || !backend.IsPermanent(got[1].Err) {
		t.Errorf("with one forbidden key, the outcomes are %+v", got)
	}
}

func TestSpendOnAClusterBehindOneAddress(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(testserver.FreePort(t)))
	add := []string{"CLUSTER", "ADDSLOTS"}
	for slot := range 16384 {
		add = append(add, strconv.Itoa(slot))
	}
	server.Command(add...)
	storetest.Eventually(t, "the cluster", func() bool { return strings.Contains(server.Command("CLUSTER", "INFO")[0], "cluster_state:ok") })
	s := sessionOn(t, rueidis.ClientOption{InitAddress: []string{server.Addr}, ForceSingleClient: true})
	takesInOrder(t, s, "first")
	takesInOrder(t, s, "second")
	if r := renewAll(t, s.(backend.Session), mutexClaims(501)); len(r.Unsure) != 0 {
		t.Errorf("a renewal left %d claims unsure", len(r.Unsure))
	}
}

func TestSilentShardFailsOnlyItsOwnSteps(t *testing.T) {
	t.Parallel()
	g := testredis.StartCluster(t)
	s, victim := openSession(t, g.URL), g.Owner("{rate:0}")
	takesInOrder(t, s, "uncached")
	var steps []backend.Step
	var doomed []bool
	for i := range 20 {
		steps, doomed = append(steps, take(strconv.Itoa(i), time.Hour, 1)), append(doomed, g.Owner(fmt.Sprint("{rate:", i, "}")) == victim)
	}
	g.Replicas(victim)[0].Pause()
	victim.Pause()
	defer victim.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	outcomes, err := s.Spend(ctx, steps)
	storetest.Check(t, err)
	for i, o := range outcomes {
		if doomed[i] != (o.Err != nil) || backend.IsPermanent(o.Err) || !doomed[i] && o.Taken != 1 {
			t.Errorf("step %d, on the silent shard: %t, gives %+v", i, doomed[i], o)
		}
	}
}
