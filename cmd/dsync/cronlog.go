package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/dsync-go/dsync"
)

// A cronLog tells what becomes of a job. It wraps the job's schedule, because the job asks
// that whenever it has read its state. So the log needs no polling, and shows the due times
// that the fleet goes by, which for @every depend on the stored starting point.
type cronLog struct {
	key      string
	schedule dsync.Schedule
	zone     *time.Location
	behind   bool           // the last answer of Next was in the past; only the job's goroutine uses it
	upcoming chan time.Time // holds the newest due time that the job waits for
}

func newCronLog(key string, schedule dsync.Schedule, zone *time.Location) *cronLog {
	return &cronLog{key: key, schedule: schedule, zone: zone, upcoming: make(chan time.Time, 1)}
}

// Next wakes follow, unless the job has just stepped over a due time that it must deal with first.
func (l *cronLog) Next(t time.Time) time.Time {
	next := l.schedule.Next(t)
	ahead := next.After(time.Now())
	if ahead && !l.behind {
		select {
		case <-l.upcoming:
		default:
		}
		l.upcoming <- next
	}
	l.behind = !ahead
	return next
}

// follow logs each next due time, and the runs of owners other than self, until ctx ends.
func (l *cronLog) follow(ctx context.Context, job *dsync.Job, self string) {
	var told dsync.JobRun
	var announced time.Time
	for {
		var next time.Time
		select {
		case <-ctx.Done():
			return
		case next = <-l.upcoming:
		}
		last, err := job.Last(ctx)
		starting := last.Owner == "" && last.Ended.IsZero() // it may be this replica's own run
		if err == nil && last != told && last.Owner != self && !starting {
			told = last
			l.run(last.Due, elsewhere(last))
		}
		if !next.Equal(announced) && ctx.Err() == nil {
			announced = next
			say(fmt.Sprintf("job %q: the next due time is %s", l.key, next.In(l.zone).Format(time.RFC3339)))
		}
	}
}

// elsewhere describes another replica's run.
func elsewhere(run dsync.JobRun) string {
	owner := "another replica"
	if run.Owner != "" {
		owner = escape(run.Owner)
	}
	switch {
	case run.Ended.IsZero():
		return "has started on " + owner
	case run.Err != "":
		return "has failed on " + owner + ": " + escape(run.Err)
	}
	return "has succeeded on " + owner
}

// run logs an event of the run for a due time.
func (l *cronLog) run(due time.Time, event string) {
	say(fmt.Sprintf("job %q: the run due at %s %s", l.key, due.In(l.zone).Format(time.RFC3339), event))
}

// A libraryLog passes on what only the library knows about a due time, such as that it was skipped.
type libraryLog struct {
	zapcore.LevelEnabler
	to *cronLog
}

func (l libraryLog) With([]zapcore.Field) zapcore.Core { return l }

func (libraryLog) Sync() error { return nil }

func (l libraryLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, l)
}

func (l libraryLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	due, ok := values.Fields["due"].(time.Time)
	if !ok || values.Fields["error"] != nil { // a failed try is already in the log
		return nil
	}
	if catchUp, skipped := values.Fields["catch_up"].(time.Duration); skipped {
		l.to.run(due, "was skipped, because no replica started it within --catch-up "+brief(catchUp))
	} else {
		l.to.run(due, "has a problem: "+strings.TrimPrefix(entry.Message, "dsync: "))
	}
	return nil
}
