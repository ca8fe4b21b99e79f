package backendtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dsync-go/dsync"
)

var jobRecordTests = suite{
	quick: []test{jobRecordKeepsItsFormat},
	core:  []test{jobLastFollowsATry, jobTextIsCutBetweenCharacters, jobObeysAPlantedState, jobNotesDecideNothing, jobRefusesForeignData},
}

// plant writes to an empty cell.
func (s *session) plant(name, value string) {
	s.e.Helper()
	s.e.ok(s.Swap(s.e.ctx, name, "", value, 0))
}

// jobState spells out format 1 of the cell job:<key>. Times are in Unix ns.
func jobState(phase rune, cursor, due, started, ended int64, token dsync.Token, failures int) string {
	return fmt.Sprintf("1 %c %d %d %d %d %d %d", phase, cursor, due, started, ended, token, failures)
}

// The key, the owner and the error are as long as they can be.
func jobRecordKeepsItsFormat(e *env) {
	e.needCounts()
	key, owner, failure := everyByte(512), strings.Repeat("o", 256), strings.Repeat("e", 1000)
	s := e.session()
	s.plant("job:"+key, "1 f 900000000000000000 900000000000000000 900000001000000000 900000002000000000 999999999999 1")
	s.plant("jobowner:"+key, "1 999999999999 host:1")
	s.plant("joberr:"+key, "1 999999999999 disk full")
	due := time.Unix(900_000_000, 0).UTC()
	j := dsync.NewJob(e.client(dsync.WithOwner(owner)).Client, key, dueAt(due), dsync.WithJobRetries(1, 0))
	run, err := j.Last(e.ctx)
	e.ok(err)
	equal(e, "the planted run", run, dsync.JobRun{
		Due: due, Started: due.Add(time.Second), Ended: due.Add(2 * time.Second), Owner: "host:1", Err: "disk full",
	})

	var token dsync.Token
	e.ok(j.Run(e.ctx, func(_ context.Context, _ time.Time, l *dsync.Lease) error {
		token = l.Token()
		return errors.New(failure)
	}))
	run, err = j.Last(e.ctx)
	e.ok(err)
	equal(e, "the owner and the error", [2]string{run.Owner, run.Err}, [2]string{owner[:100], failure[:100]})
	if time.Since(run.Started).Abs() > time.Hour || run.Ended.Before(run.Started) {
		e.Fatalf("the last run is %+v", run)
	}
	s.holds("job:"+key, jobState('f', due.UnixNano(), due.UnixNano(), run.Started.UnixNano(), run.Ended.UnixNano(), token, 2))
	s.holds("jobowner:"+key, fmt.Sprintf("1 %d %s", token, owner[:100]))
	s.holds("joberr:"+key, fmt.Sprintf("1 %d %s", token, failure[:100]))
}

func jobLastFollowsATry(e *env) {
	c, s := e.crew(dsync.WithMaxHold(3*time.Second)), e.session()
	c.script = []jobStep{failAtOnce, takes(2), untilStopped}
	ns := func(second int) int64 { return c.at(second).UnixNano() }
	client := e.client(dsync.WithOwner("a"))
	c.origin = time.Now()
	c.run(client, client.job(c.schedule, c.opts...))
	c.until(1)
	s.holds("job:"+key, jobState('n', ns(0), 0, 0, 0, 0, 0))
	c.until(11)
	equal(e, "a failed run", c.last(), dsync.JobRun{Due: c.at(10), Started: c.at(10), Ended: c.at(10), Owner: "a", Err: errWork.Error()})
	c.until(21)
	equal(e, "a run under way", c.last(), dsync.JobRun{Due: c.at(20), Started: c.at(20), Owner: "a"})
	s.holds("job:"+key, jobState('r', ns(20), ns(20), ns(20), 0, c.call(1).lease.Token(), 0))
	c.until(23)
	equal(e, "a successful run", c.last(), dsync.JobRun{Due: c.at(20), Started: c.at(20), Ended: c.at(22), Owner: "a"})
	s.holds("job:"+key, jobState('s', ns(20), ns(20), ns(20), ns(22), c.call(1).lease.Token(), 0))
	c.until(34)
	s.holds("job:"+key, jobState('h', ns(30), ns(30), ns(30), ns(33), c.call(2).lease.Token(), 1))
}

func jobTextIsCutBetweenCharacters(e *env) {
	c, text := e.crew(), strings.Repeat("€", 40)
	c.script = []jobStep{func(context.Context) error { return errors.New(text) }}
	c.start(dsync.WithOwner(text))
	c.until(11)
	run := c.last()
	equal(e, "the owner and the error", [2]string{run.Owner, run.Err}, [2]string{text[:99], text[:99]})
}

func jobObeysAPlantedState(e *env) {
	type planted struct {
		phase    rune
		failures int
		want     []jobTry
	}
	cases(e, map[string]planted{
		"succeeded":     {'s', 0, []jobTry{{5, 5}}},
		"crashed":       {'r', 1, []jobTry{{-5, 0}, {5, 5}}},
		"failed":        {'f', 1, []jobTry{{-5, 2}, {5, 5}}},
		"held too long": {'h', 1, []jobTry{{-5, 2}, {5, 5}}},
		"retries spent": {'f', 2, []jobTry{{5, 5}}},
	}, func(e *env, p planted) {
		c := e.crew(dsync.WithJobRetries(1, 6*time.Second))
		due, ended := c.at(-5).UnixNano(), c.at(-4).UnixNano()
		if p.phase == 'r' {
			ended = 0
		}
		e.session().plant("job:"+key, jobState(p.phase, due, due, due, ended, 999999999999, p.failures))
		r := c.start()
		c.triedBy(6, p.want)
		c.stop(r)
	})
}

// After a crash, the cells beside the state may be missing or describe an earlier try.
func jobNotesDecideNothing(e *env) {
	cases(e, map[string]string{"missing": "", "of another try": "1 77 stale", "foreign": "2 7 text"}, func(e *env, note string) {
		c, s := e.crew(), e.session()
		now := c.at(0).UnixNano()
		s.plant("job:"+key, jobState('f', now, now, now, now, 7, 1))
		if note != "" {
			s.plant("jobowner:"+key, note)
			s.plant("joberr:"+key, note)
		}
		equal(e, "the last run", c.last(), dsync.JobRun{
			Due: c.at(0), Started: c.at(0), Ended: c.at(0), Err: "it failed, and its error was not recorded",
		})
		r := c.start()
		c.triedBy(11, []jobTry{{10, 10}})
		c.stop(r)
	})
}

// foreign checks that err refuses the value of a cell, and names the cell.
func (e *env) foreign(err error, cell string) {
	e.Helper()
	if err == nil || !strings.Contains(err.Error(), cell) || errors.Is(err, dsync.ErrUnavailable) {
		e.Fatalf("got error %v, want one that refuses the value of %s", err, cell)
	}
}

func jobRefusesForeignData(e *env) {
	e.needCounts()
	cases(e, map[string]string{
		"a later format": "2 s 1 1 1 1 1 0", "an unknown phase": "1 x 1 1 1 1 1 0", "too few fields": "1 s 1 1 1 1 1",
		"too many fields": "1 s 1 1 1 1 1 0 0", "not a number": "1 s one 1 1 1 1 0", "text": "hello",
	}, func(e *env, value string) {
		s, j := e.session(), e.client().job(dueAt(time.Now().Add(time.Second)))
		s.plant("job:"+key, value)
		e.foreign(j.Run(e.ctx, e.noJobWork), "job:"+key)
		e.foreign(errOf(j.Last(e.ctx)), "job:"+key)
		s.holds("job:"+key, value)
	})
}
