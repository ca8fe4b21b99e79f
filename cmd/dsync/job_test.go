//go:build unix

package main_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

// A oneOff is a schedule that ends after its time.
type oneOff time.Time

func (o oneOff) Next(t time.Time) time.Time {
	if t.Before(time.Time(o)) {
		return time.Time(o)
	}
	return time.Time{}
}

func TestJobTellsAMonitorWhatIsWrong(t *testing.T) {
	t.Parallel()
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.start("job", "k").exits(1, `never run in namespace "dsync"`).shows(`\nk +never-ran( +-){5}\n$`)
	s.start("job", "--json", "--max-age", "1h", "k").exits(1, "never run").shows(`^{\s+"key": "k",\s+"state": "never-ran"\s+}\n$`)
	s.start("job", "--max-age", "0", "k").exits(64, "positive")
	s.start("job", "--store", "sqlite://"+s.dir+"/missing/locks.db", "k").exits(69, "sqlite store").shows(`^$`)

	const owner, failure = "web\x1b[2J", "disk\n\u009b31m"
	due, err := time.Parse(time.RFC3339, s.overdue())
	storetest.Check(t, err)
	job := dsync.NewJob(storetest.Open(t, s.url, dsync.WithOwner(owner)), "k", oneOff(due), dsync.WithCatchUp(2*time.Hour))
	storetest.Check(t, job.Run(t.Context(), func(context.Context, time.Time, *dsync.Lease) error { return errors.New(failure) }))

	s.start("job", "--max-age", "30m", "k").exits(2, `"disk\n\u009b31m"`).shows(`\nk +failed( +\S+Z){3} +"web\\x1b\[2J" +"disk\\n\\u009b31m"\n$`)
	text := s.start("job", "--max-age", "1ns", "--json", "k").exits(3, "more than --max-age").stdout.String()
	var got struct {
		Due, Ended   time.Time
		Owner, Error string
	}
	storetest.Check(t, json.Unmarshal([]byte(text), &got))
	if !got.Due.Equal(due) || got.Ended.IsZero() || got.Owner != owner || got.Error != failure || strings.ContainsAny(text, "\x1b\u009b") {
		t.Errorf("the JSON is %q", text)
	}
}
