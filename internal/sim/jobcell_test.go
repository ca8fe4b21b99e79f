package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
)

// A jobState is a value that a job's cell has had.
type jobState struct {
	since                              time.Duration
	phase                              rune // 'r' while running, and 's' after a success
	cursor, due, started, ended, token int64
}

// swapped records each value of a job's cell. It needs the world's mutex.
func (s *server) swapped(name, value string) {
	st := jobState{since: s.w.now()}
	if _, err := fmt.Sscanf(value, "1 %c %d %d %d %d %d", &st.phase, &st.cursor, &st.due, &st.started, &st.ended, &st.token); err == nil && name == "job:"+jobKey {
		s.jobStates = append(s.jobStates, st)
	}
}

// askLast calls Last on a sound link, and later checks the answer against the tries.
func (j *job) askLast(watcher *dsync.Job) {
	w, from := j.w, j.w.now()
	run, err := watcher.Last(background)
	to := w.now()
	w.afterwards(func() {
		if wrong := j.judgeLast(run, from, to); err != nil || wrong != "" {
			j.fail(jobLast, to, "Last returned %+v, %v: %s", run, err, wrong)
		}
	})
}

// judgeLast returns what is wrong with an answer of Last, if anything.
func (j *job) judgeLast(run dsync.JobRun, from, to time.Duration) string {
	states := j.w.server.jobStates
	if run == (dsync.JobRun{}) {
		if len(j.tries) > 0 && j.tries[0].began < from {
			return "there has been a try"
		}
		return ""
	}
	for i, st := range states {
		current := st.since <= to && (i+1 == len(states) || states[i+1].since >= from)
		if !current || st.due != run.Due.UnixNano() || st.started != run.Started.UnixNano() || (st.phase == 'r') != run.Ended.IsZero() {
			continue
		}
		k := slices.IndexFunc(j.tries, func(t *try) bool { return int64(t.lease.Token()) == st.token })
		if k < 0 { // its runner was stopped before it called the function
			return ""
		}
		if wrong := j.compare(run, j.tries[k], from, to); wrong != "" {
			return fmt.Sprintf("%s is wrong for %v, which returned %v at %v", wrong, j.tries[k], j.tries[k].err, j.tries[k].ended)
		}
		return ""
	}
	return "that was not the latest try"
}

// compare returns the field of run that is not true of t, if any.
func (j *job) compare(run dsync.JobRun, t *try, from, to time.Duration) string {
	end, text := t.ended, ""
	if j.overdue(t, t.ended) && (t.stopAt > t.began+j.maxHold || run.Err == dsync.ErrMaxHold.Error()) {
		end, text = t.began+j.maxHold, dsync.ErrMaxHold.Error()
	} else if t.err != nil {
		text = t.err.Error()
	}
	// Notes are written once, so a fault can lose them. So can a newer try.
	mayLack := !j.calm(t.began-j.w.ttl, min(to, end+j.w.ttl)) || from <= t.began || slices.ContainsFunc(j.tries, func(o *try) bool {
		return o.began > t.began && o.began <= to+answerLimit
	})
	ended := j.when(run.Ended) - t.link.skew
	switch {
	case !run.Due.Equal(t.due):
		return "Due"
	case j.when(run.Started)-t.link.skew > t.began:
		return "Started"
	case run.Owner != t.name && (run.Owner != "" || !mayLack):
		return "Owner"
	case run.Ended.IsZero():
		if j.settled(t) && from > end+answerLimit {
			return "Ended"
		}
	case ended < end-t.link.rtt || ended > end+2*t.link.rtt && !mayLack:
		return "Ended"
	case run.Err != text && (text == "" || !mayLack || !strings.Contains(run.Err, "not recorded")):
		return "Err"
	}
	return ""
}
