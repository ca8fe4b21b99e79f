package sim

import (
	"fmt"
	"slices"
	"time"
)

// A promise is something that dsync guarantees to its users.
type promise string

const (
	exclusion    promise = "promise 1 (exclusion)"
	toldFirst    promise = "promise 2 (told first)"
	ridesOut     promise = "promise 3 (rides out blips)"
	fencing      promise = "promise 4 (fencing)"
	noOrphans    promise = "promise 5 (no orphans)"
	fair         promise = "promise 6 (fair)"
	liveness     promise = "promise 7 (calls return)"
	trueErrors   promise = "promise 7 (errors are true)"
	contexts     promise = "promise 7 (contexts)"
	releasing    promise = "promise 8 (Release)"
	doAndRun     promise = "promise 9 (Do and Run)"
	syncMethods  promise = "promise 10 (the sync methods)"
	observing    promise = "promise 11 (Observe)"
	shuttingDown promise = "promise 12 (Shutdown)"
	evicting     promise = "promise 13 (Evict)"
	exactKeys    promise = "promise 14 (keys)"
	rateBound    promise = "promise 15 (the bound of a rate)"
	rateAnswers  promise = "promise 15 (refusals and statuses are true)"
	givingBack   promise = "promise 15 (unused tokens are given back)"
	runsOnce     promise = "promise 16 (Once and Periodic)"
	multiKeys    promise = "promise 17 (MultiMutex)"
	refundedOnce promise = "promise 18 (nothing is given back twice)"
	pausing      promise = "promise 18 (Pause)"
	rateOrder    promise = "promise 18 (waiters are served)"
	holdLimit    promise = "promise 19 (WithMaxHold)"
	editing      promise = "promise 19 (SetValue)"
	ranking      promise = "promise 20 (priority)"
	membership   promise = "promise 21 (Group)"
	shardsSettle promise = "promise 22 (shards settle)"
	fewestMoves  promise = "promise 22 (fewest moves)"
	shardWork    promise = "promise 22 (calls of f)"
	shardCounts  promise = "promise 22 (differing n)"
	shardsKept   promise = "promise 22 (WithRebalanceDelay)"
	jobKept      promise = "promise 23 (no due time is lost)"
	jobOnce      promise = "promise 23 (a success is final)"
	jobOnTime    promise = "promise 23 (runs are on time)"
	jobAlone     promise = "promise 23 (runs do not overlap)"
	jobTries     promise = "promise 23 (tries are counted)"
	jobLast      promise = "promise 23 (Last is true)"
	latching     promise = "promise 24 (Latch)"
	jobIdle      promise = "an idle job only renews"
	quiet        promise = "a settled worker only renews and reads"
	snapshotting promise = "Snapshot is true"
	leftovers    promise = "no goroutine, memory or cell is left"
)

// A violation is one breach of a promise.
type violation struct {
	promise promise
	at      time.Duration
	client  *client // nil if it concerns no one client
	key     string  // empty if it concerns no one key
	text    string
}

func (v violation) String() string { return fmt.Sprintf("%s, at %v: %s", v.promise, v.at, v.text) }

func (w *world) fail(p promise, at time.Duration, c *client, key, format string, args ...any) {
	v := violation{p, at, c, key, fmt.Sprintf(format, args...)}
	w.locked(func() { w.violations = append(w.violations, v) })
}

// broken lists the promises that have a violation.
func (w *world) broken() (list []promise) {
	for _, v := range w.violations {
		if !slices.Contains(list, v.promise) {
			list = append(list, v.promise)
		}
	}
	return list
}
