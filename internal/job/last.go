package job

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dsync-go/dsync/internal/engine"
)

// A note is a kind of cell that has some text about one try of a job. Nothing is decided by it.
// In format 1 its name is <kind>:<key>, and its value is "1 <the try's token> <text>".
type note string

const (
	ownerNote note = "jobowner"
	errNote   note = "joberr"

	maxNote = 100
)

func (n note) cell(key string) engine.Cell { return engine.Cell(string(n) + ":" + key) }

func notePrefix(token int64) string { return "1 " + strconv.FormatInt(token, 10) + " " }

func (n note) load(ctx context.Context, e *engine.Engine, key string) (string, error) {
	return engine.AskKey(ctx, e, key, func(ctx context.Context, s *engine.Session) (string, error) {
		cell, err := s.Load(ctx, string(n.cell(key)))
		return cell.Value, err
	})
}

// write makes one attempt, and leaves the note missing if that fails.
func (n note) write(ctx context.Context, e *engine.Engine, key string, token int64, text string) {
	end := min(len(text), maxNote)
	for end < len(text) && end > maxNote-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	if from, err := n.load(ctx, e, key); err == nil && from != notePrefix(token)+text[:end] {
		_, _ = engine.AskKey(ctx, e, key, n.cell(key).Replace(from, notePrefix(token)+text[:end], 0))
	}
}

// read returns the note's text, if it is about the try with this token.
func (n note) read(ctx context.Context, e *engine.Engine, key string, token int64) (string, error) {
	value, err := n.load(ctx, e, key)
	if text, ok := strings.CutPrefix(value, notePrefix(token)); ok {
		return text, err
	}
	return "", err
}

// A Record is the public type JobRun.
type Record struct {
	Due, Started, Ended time.Time
	Owner, Err          string
}

// Last returns a job's latest try.
func Last(ctx context.Context, e *engine.Engine, key string) (Record, error) {
	var last Record
	var described state
	// A note that is missing may have been replaced by a later try's, so look again.
	for range 3 {
		seen, err := engine.AskKey(ctx, e, key, loadState(key))
		if err != nil || seen.token == 0 {
			return Record{}, err
		}
		if seen.state == described {
			break
		}
		var complete bool
		if last, complete, err = describe(ctx, e, key, seen.state); err != nil || complete {
			return last, err
		}
		described = seen.state
	}
	return last, nil
}

// describe reports whether it found the notes of the try in s.
func describe(ctx context.Context, e *engine.Engine, key string, s state) (r Record, complete bool, err error) {
	r = Record{Due: moment(s.due), Started: moment(s.started), Ended: moment(s.ended)}
	if r.Owner, err = ownerNote.read(ctx, e, key, s.token); err == nil && s.phase == failed {
		r.Err, err = errNote.read(ctx, e, key, s.token)
	}
	if err != nil {
		return Record{}, false, err
	}
	complete = r.Owner != "" && (s.phase != failed || r.Err != "")
	switch s.phase {
	case failed:
		r.Err = cmp.Or(r.Err, "it failed, and its error was not recorded")
	case overdue:
		r.Err = engine.ErrMaxHold.Error()
	}
	return r, complete, nil
}
