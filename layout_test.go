package dsync_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

// These tests spell out the cells and the derived keys of format 1, which are the same on
// every store. Other versions of dsync share them, so never change a literal here.
// The fake clock starts at 946684800 s after the Unix epoch.

// hashOfA is the SHA-256 of the key "a".
const hashOfA = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"

// A plot is a client, and a way to reach its store behind its back.
type plot struct {
	*testing.T
	client *dsync.Client
	store  backend.Backend
	raw    backend.Session
}

func onPlot(t *testing.T, f func(plot)) {
	synctest.Test(t, func(t *testing.T) {
		store := &keeper{Backend: memory.New()}
		c := connect(t, store, dsync.WithOwner("me"))
		f(plot{t, c, store.Backend, store.session.Load().(backend.Session)})
	})
}

func (p plot) plant(cell, value string) {
	is(p.T, p.raw.Swap(p.Context(), cell, "", value, 0), nil)
}

func (p plot) expect(cell, pattern string) {
	p.Helper()
	got, err := p.raw.Load(p.Context(), cell)
	if is(p.T, err, nil); !regexp.MustCompile(`^` + pattern + `$`).MatchString(got.Value) {
		p.Errorf("%s holds %q, want %q", cell, got.Value, pattern)
	}
}

func TestFormat1OfAJob(t *testing.T) {
	onPlot(t, func(p plot) {
		p.plant("job:k", "1 f 946684800000000000 946684800000000000 946684800000000001 946684800000000002 512 1")
		p.plant("jobowner:k", "1 512 her")
		p.plant("joberr:k", "1 512 it broke")
		job, due := dsync.NewJob(p.client, "k", hourly{}), time.Unix(946684800, 0).UTC()
		last, err := job.Last(p.Context())
		if want := (dsync.JobRun{Due: due, Started: due.Add(1), Ended: due.Add(2), Owner: "her", Err: "it broke"}); err != nil || last != want {
			p.Errorf("the last run is %+v, %v, want %+v", last, err, want)
		}

		ctx, cancel := context.WithTimeout(p.Context(), 90*time.Minute)
		defer cancel()
		var token string
		is(p.T, job.Run(ctx, func(_ context.Context, _ time.Time, l *dsync.Lease) error {
			token = l.Token().String()
			p.expect("job:k", `1 r 946688400000000000 946688400000000000 9466884\d{11} 0 `+token+` 0`)
			return errors.New("again")
		}), context.DeadlineExceeded)
		p.expect("job:k", `1 f 946688400000000000 946688400000000000 9466884\d{11} 9466884\d{11} `+token+` 1`)
		p.expect("jobowner:k", "1 "+token+" me")
		p.expect("joberr:k", "1 "+token+" again")
	})
}

func TestFormat1OfALatch(t *testing.T) {
	onPlot(t, func(p plot) {
		p.plant("latch:k", "1 \x0a\x7d\x02") // batch 5
		latch := dsync.NewLatch(p.client, "k", 10)
		if missing, err := latch.Pending(p.Context()); err != nil || !slices.Equal(missing, []int{1, 7, 8}) {
			p.Errorf("the missing parts are %v, %v", missing, err)
		}
		is(p.T, latch.Done(p.Context(), 8), nil)
		p.expect("latch:k", `1 \x0b\x7d\x03`)
		is(p.T, latch.Reset(p.Context()), nil)
		p.expect("latch:k", `1 \x0c`)
	})
}

func TestFormat1OfMarks(t *testing.T) {
	onPlot(t, func(p plot) {
		runs := 0
		count := func(context.Context, *dsync.Lease) error { runs++; return nil }
		p.plant("once:k", "1 946684860000000000")
		p.plant("periodic:k", "1 946684800000000000")
		for want := range 2 {
			is(p.T, dsync.NewOnce(p.client, "k").Do(p.Context(), count), nil)
			is(p.T, errOf(dsync.NewPeriodic(p.client, "k", time.Minute).Do(p.Context(), count)), nil)
			if runs != 2*want {
				p.Errorf("after %d minutes there were %d runs", want, runs)
			}
			time.Sleep(61 * time.Second)
		}
		p.expect("once:k", `1 [89]\d{18}`) // a random moment, centuries away
		p.expect("periodic:k", "1 946684860000000000")
	})
}

func TestFormat1OfARate(t *testing.T) {
	onPlot(t, func(p plot) {
		// Three tokens are spent, at a second each. This client's tokens take a minute each.
		p.plant("rate:k", "1 946684803000000000")
		p.plant("ratenote:k", "1 946684803000000000 1000000000 946684800000000000 0")
		status, err := dsync.NewLimiter(p.client, "k", dsync.Rate{N: 1, Per: time.Minute, Burst: 10}).TryWaitN(p.Context(), 1)
		if err != nil || status.Remaining != 6 {
			p.Errorf("the status is %+v, %v", status, err)
		}
		p.expect("rate:k", "1 946685040000000000")
		p.expect("ratenote:k", "1 946685040000000000 60000000000 946684800000000000 0")
	})
}

// join plants a member of another session, which stays for an hour.
func (p plot) join(key, value string) {
	s, err := p.store.Open(p.Context(), backend.Config{Namespace: "dsync", Owner: "her", TTL: time.Hour})
	is(p.T, err, nil)
	p.Cleanup(s.Close)
	_, _, err = s.Enqueue(p.Context(), backend.Claim{Ref: backend.Ref{Key: key, ID: 1}, Weight: 1, Limit: backend.Unlimited, Value: value, Member: true})
	is(p.T, err, nil)
}

func TestFormat1OfAPriority(t *testing.T) {
	onPlot(t, func(p plot) {
		const key = "dsync.priority/" + hashOfA + "/candidates"
		l, err := dsync.NewElection(p.client, "a", dsync.WithPriority(-12)).Campaign(p.Context(), "v")
		is(p.T, err, nil)
		q, err := p.raw.Queue(p.Context(), key)
		if err != nil || len(q) != 1 || q[0].Value != "-12" || q[0].Weight != 1 || q[0].Limit != backend.Unlimited {
			p.Errorf("the candidates are %+v, %v", q, err)
		}
		p.join(key, "-3")
		time.Sleep(2 * time.Second)
		is(p.T, context.Cause(l.Context()), dsync.ErrPreempted)
		is(p.T, l.Release(), nil)
	})
}

func TestFormat1OfShards(t *testing.T) {
	onPlot(t, func(p plot) {
		const prefix = "dsync.shards/" + hashOfA + "/"
		p.join(prefix+"workers", `{"format":1,"n":2,"holds":"AQ=="}`) // it has shard 0
		ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
		defer cancel()
		var owned []int
		is(p.T, dsync.NewShards(p.client, "a", 2).Run(ctx, func(ctx context.Context, shard int, _ *dsync.Lease) error {
			owned = append(owned, shard)
			time.Sleep(10 * time.Second)
			if q, err := p.raw.Queue(ctx, prefix+"1"); err != nil || len(q) != 1 || q[0].Limit != 1 {
				p.Errorf("the shard's queue is %+v, %v", q, err)
			}
			if q, err := p.raw.Queue(ctx, prefix+"workers"); err != nil || len(q) != 2 || q[1].Value != `{"format":1,"n":2,"holds":"Ag=="}` {
				p.Errorf("the workers are %+v, %v", q, err)
			}
			<-ctx.Done()
			return nil
		}), context.DeadlineExceeded)
		if !slices.Equal(owned, []int{1}) {
			p.Errorf("the worker took %v", owned)
		}
	})
}
