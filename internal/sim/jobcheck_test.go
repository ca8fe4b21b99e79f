package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

func (j *job) check() {
	dues := j.dueTimes()
	for i, t := range j.tries {
		if j.when(t.due) < j.w.length && !slices.ContainsFunc(dues, t.due.Equal) {
			j.fail(jobOnTime, t.began, "%v is not on the schedule", t)
		}
		if early := j.when(t.due) - t.link.skew - t.began; early > 0 {
			j.fail(jobOnTime, t.began, "%v is %v early", t, early)
		}
		if i > 0 && t.due.Before(j.tries[i-1].due) {
			j.fail(jobOnce, t.began, "%v comes after %v", t, j.tries[i-1])
		}
	}
	for _, due := range dues {
		j.checkDue(due)
	}
	for i, st := range j.w.server.jobStates[1:] {
		before := j.w.server.jobStates[i]
		late := time.Duration(st.started - max(st.due, before.ended))
		if st.due != before.due && before.phase != 'r' && late > j.catchUp {
			j.fail(jobOnTime, st.since, "a first try started %v late", late)
		}
	}
	if j.w.large {
		j.printPace(j.when(dues[0]) - j.w.skew)
	}
}

// printPace prints how soon a large fleet dealt with its first due time.
func (j *job) printPace(due time.Duration) {
	var asked []time.Duration
	for _, r := range j.replicas {
		asked = append(asked, filter(r.link.asked, func(at time.Duration) bool { return at >= due && at < due+j.period*3/4 })...)
	}
	fmt.Printf("sim: 100 replicas, 40 ms from the store, started a job after %v, and were idle after %v and %d requests\n",
		j.tries[0].began-due, slices.Max(asked)-due, len(asked))
}

// over returns when t returned, or passed its longest hold.
func (j *job) over(t *try) time.Duration {
	if j.overdue(t, t.ended) {
		return t.began + j.maxHold
	}
	return t.ended
}

// settled reports whether nothing kept t's runner from recording how it ended.
func (j *job) settled(t *try) bool {
	until := j.over(t) + answerLimit
	return t.stopAt > until && t.link.healthy(t.began-j.w.ttl, until)
}

// mayHaveFailed reports whether t may have used up a try.
func (j *job) mayHaveFailed(t *try) bool {
	return j.overdue(t, t.ended) || t.err != nil && !t.stopped && !errors.Is(t.leaseErr, dsync.ErrLost)
}

// checkDue checks that a due time was tried as often as it should be, and no more.
func (j *job) checkDue(due time.Time) {
	tries := filter(j.tries, func(t *try) bool { return t.due.Equal(due) })
	if len(tries) == 0 {
		j.checkMissed(due)
		return
	}
	failures := 0
	for i, t := range tries[1:] {
		before := tries[i]
		recorded := slices.ContainsFunc(j.w.server.jobStates, func(st jobState) bool {
			return st.phase == 's' && st.due == due.UnixNano() && st.since <= t.began
		})
		switch {
		case recorded || j.settled(before) && !j.mayHaveFailed(before):
			j.fail(jobOnce, t.began, "%v comes after a success", t)
		case j.settled(before):
			if failures++; failures > j.retries || t.began < j.over(before)+j.pause-j.w.skew-before.link.rtt {
				j.fail(jobTries, t.began, "%v comes after %d failures, the last at %v", t, failures, j.over(before))
			}
		}
	}
	last, next := tries[len(tries)-1], j.when(j.Next(due))-j.w.skew
	mayBeDone := slices.ContainsFunc(tries, func(t *try) bool { return t.err == nil && !j.overdue(t, t.ended) })
	// An interrupted try needs a successor even if the retries seem spent, since it shows that they were not.
	switch failed := j.mayHaveFailed(last); {
	case mayBeDone || failed && len(filter(tries, j.mayHaveFailed)) > j.retries:
		if j.settled(last) {
			j.checkIdle(j.over(last), next)
		}
	case failed:
		if by := j.startBy(last.ended + j.pause); by < next {
			j.fail(jobTries, by, "%v failed, and was not retried", last)
		}
	default:
		if by := j.startBy(last.ended); by < next {
			j.fail(jobTries, by, "%v was interrupted, and nobody took over", last)
		}
	}
}

// checkMissed checks that a due time with no try was replaced, or could not start within the catch-up.
func (j *job) checkMissed(due time.Time) {
	from := j.when(due)
	for _, t := range filter(j.tries, func(t *try) bool { return t.due.Before(due) }) {
		if from = max(from, j.over(t)); t.ended > from && !j.settled(t) {
			return // it is not known when the end of that try was recorded
		}
	}
	if by := j.startBy(from); by <= from+j.catchUp && !slices.ContainsFunc(j.tries, func(t *try) bool { return t.due.After(due) && t.began <= by }) {
		j.fail(jobKept, by, "the due time at %v was lost, though it could run from %v", j.when(due), from)
	}
}

// calm reports whether no replica met a fault or stopped in that time.
func (j *job) calm(from, to time.Duration) bool {
	return !slices.ContainsFunc(j.replicas, func(r *replica) bool {
		return r.stopAt >= from-2*j.w.ttl && (r.stopAt <= to || !r.link.healthy(from-j.w.ttl, to))
	})
}

// turnTime returns how long it may take from a moment until every replica has had the key.
func (j *job) turnTime(from time.Duration) time.Duration {
	d := time.Second + j.w.skew + time.Duration(j.size+1)*4*j.w.longestTrip()
	if j.maxHold > 0 {
		d += j.w.ttl / 10 // hung work keeps the key for that much longer
	}
	if !j.calm(from, from+d) {
		d += longestHang + time.Duration(j.size)*j.w.ttl*3/2 // the claims of others may have to expire
	}
	return d
}

// startBy returns when a try that is due at from must have started, or never.
func (j *job) startBy(from time.Duration) time.Duration {
	by := never
	for _, r := range j.replicas {
		chances := []time.Duration{from, r.began}
		for _, f := range r.link.faults {
			chances = append(chances, f.to+longestHang+answerLimit+time.Second)
		}
		for _, at := range filter(chances, func(at time.Duration) bool { return at >= max(from, r.began) && at < r.stopAt }) {
			// A replica whose work hangs cannot start another try.
			end := at + j.turnTime(at)
			busy := slices.ContainsFunc(j.tries, func(t *try) bool { return t.replica == r && t.began <= at && t.ended > at })
			if end < r.stopAt && !busy && r.link.healthy(at, end) {
				by = min(by, end)
			}
		}
	}
	return by
}

// checkIdle checks that replicas only renew between the end of a run and the next due time.
func (j *job) checkIdle(ended, next time.Duration) {
	from := ended + j.turnTime(ended)
	for _, r := range j.replicas {
		hung := slices.ContainsFunc(j.tries, func(t *try) bool { return t.replica == r && t.began < next && t.ended > ended })
		i := slices.IndexFunc(r.link.asked, func(at time.Duration) bool { return at > from && at < min(next, r.stopAt) })
		if i >= 0 && r.began < ended && !hung && j.calm(ended, r.link.asked[i]) {
			j.fail(jobIdle, r.link.asked[i], "%s made a request, though the last run ended at %v and the next is due at %v", r, ended, next)
		}
	}
}
