package sim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
)

// A worker is one call of Shards.Run or Election.Run that lasts until it is stopped.
type worker struct {
	*call
	fleet    *fleet
	n        int           // its number of shards
	stopTime time.Duration // the longest that its work goes on after it is told to stop
	quits    bool          // its work on a shard returns early, a few times for each lease
	cancel   context.CancelFunc
	done     chan struct{} // closed when Run has returned
}

// A tenure is a worker's lease on one shard. An election has only shard 0.
type tenure struct {
	*holding
	worker *worker
	shard  int
	runs   []span // of the work; the world's mutex guards it
}

const (
	mostQuits = 3
	quitTime  = time.Second // covers that many early returns, and the pauses after them
)

// start calls Run on a goroutine of its own.
func (k *worker) start() {
	f, w := k.fleet, k.w
	ctx, cancel := context.WithCancel(context.WithValue(background, callKey{}, w.disposableValue(k.call)))
	if k.rough {
		ctx = roughContext{ctx, k.client}
	}
	opts := append(k.rank(), dsync.WithRebalanceDelay(f.delay))
	if k.maxHold != never {
		opts = append(opts, dsync.WithMaxHold(k.maxHold))
	}
	k.cancel, k.done, k.waited = cancel, make(chan struct{}), k.began
	w.locked(func() {
		w.calls, k.calls, f.workers = append(w.calls, k.call), append(k.calls, k.call), append(f.workers, k)
	})
	k.note("", "%s starts as %q, with n %d, priority %d, max hold %v", k.actor, k.owner, k.n, k.priority, optional(k.maxHold))
	go func() {
		defer close(k.done)
		k.result.of(func() error {
			if w.fleet == sharded {
				return dsync.NewShards(k.Client, shardsKey, k.n, opts...).Run(ctx, k.work)
			}
			return dsync.NewElection(k.Client, electionKey, opts...).Run(ctx, k.actor, func(ctx context.Context, l *dsync.Lease) error {
				return k.work(ctx, 0, l)
			})
		})
		cancel()
		w.locked(func() { k.ended, k.over, k.cancel = w.now(), w.now(), func() {} })
		k.note("", "%s: Run returns %v", k.actor, k.result)
		w.returned.Add(1)
		w.afterwards(k.checkEnd)
	}()
}

// stop ends Run's context, and waits for Run.
func (k *worker) stop() {
	k.note("", "%s is stopped", k.actor)
	var cancel func()
	k.w.locked(func() { k.ctxEnds, cancel = min(k.ctxEnds, k.w.now()), k.cancel })
	cancel()
	<-k.done
}

func (k *worker) work(ctx context.Context, shard int, l *dsync.Lease) error {
	w, t := k.w, k.take(shard, l)
	defer func() {
		w.locked(func() { t.runs[len(t.runs)-1].to = w.now() })
		t.letGo(l)
	}()
	if k.quits && len(t.runs) <= mostQuits && !k.dice.oneIn(4) && sleep(ctx, k.dice.upTo(50*ms)) {
		return pick(k.dice, nil, errWork)
	}
	<-ctx.Done()
	cause, told := context.Cause(ctx), w.now()
	w.afterwards(func() {
		if told < k.ctxEnds && !k.result.panicked && !errors.Is(cause, dsync.ErrPreempted) && !errors.Is(cause, dsync.ErrLost) && told < k.closing {
			t.fail(shardWork, told, "had its work stopped by %v", cause)
		}
	})
	sleep(background, min(k.stopTime, k.dice.upTo(k.stopTime)))
	return cause
}

// take records that the work has been called under l, for the first time or again.
func (k *worker) take(shard int, l *dsync.Lease) (t *tenure) {
	f, w, token := k.fleet, k.w, l.Token()
	w.locked(func() {
		if i := slices.IndexFunc(f.tenures, func(t *tenure) bool { return t.token == token && t.worker == k }); i >= 0 {
			t = f.tenures[i]
			t.released, t.releaseStep, t.runs = never, math.MaxInt, append(t.runs, span{w.now(), never})
		}
	})
	if t != nil {
		return t
	}
	// The lease gets a call of its own, so that only faults near it can excuse anything.
	c := (&actor{client: k.client, name: k.actor}).newCall(k.method)
	if c.steps, c.maxHold = 1, k.maxHold; k.rough || k.priority > 0 {
		c.began = max(k.began, c.began-longestHang-4*w.ttl) // it may have been granted well before
	}
	t = &tenure{c.hold(l.Key(), l), k, shard, []span{{w.now(), never}}}
	w.locked(func() { f.tenures = append(f.tenures, t) })
	w.afterwards(t.checkRuns)
	return t
}

// checkRuns checks that work which returned early was called again after growing pauses.
func (t *tenure) checkRuns() {
	var last time.Duration
	for i, run := range t.runs[1:] {
		pause := run.from - t.runs[i].to
		if pause <= last || !t.hasLogged("has stopped") {
			t.fail(shardWork, run.from, "had its work called again after %v and then %v, with the log %q", last, pause, t.logged)
		}
		last = pause
	}
}

func (c *client) hasLogged(text string) bool {
	return slices.ContainsFunc(c.logged, func(message string) bool { return strings.Contains(message, text) })
}

// checkEnd checks that Run returned once it was stopped and its work had returned.
func (k *worker) checkEnd() {
	due, wrong := min(k.ctxEnds, k.closing), ""
	if k.ended < due && !k.result.panicked {
		wrong = "nothing had stopped it"
	}
	for _, t := range k.fleet.tenures {
		if t.worker == k {
			if due = max(due, t.released); t.released > k.ended {
				wrong = fmt.Sprint("the work still ran under ", t)
			}
		}
	}
	if k.ended > due+2*(answerLimit+k.link.progress()) && !k.rough { // it releases its leases, and then leaves the group
		wrong = fmt.Sprint("it was due at ", due)
	}
	if wrong != "" {
		k.fail(doAndRun, k.ended, "returned %v, but %s", k.result, wrong)
	}
}
