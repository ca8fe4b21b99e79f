// Package record makes a backend from a store that has only versioned records: it
// can get and list them, put and delete them conditionally, and perhaps watch them.
//
// Each session has a record, which its owner rewrites to renew it. Anyone who finds
// that record unchanged for a TTL deletes it, on condition that it is still unchanged.
// So expiry is atomic against renewal. A claim is dead once its session has no record.
//
// Each key in use has a record that holds its whole queue, and each cell has one too.
// A key's record carries a tag for each session in its queue. One watch on its own
// tag thus tells a session about all its claims.
package record

import (
	"context"
	"errors"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A Record is one named item of a [Store].
type Record struct {
	Name string   // at most 253 of a-z 0-9 - and the dot
	Tags []string // each at most 63 of a-z 0-9 -
	Data string   // at most MaxData bytes of UTF-8

	// The store sets these three. A record that does not exist has only its Name.
	Version int64     // greater than that of any earlier write to any record
	UID     string    // tells it from an earlier record with the same name
	Written time.Time // by the store's clock, which may be up to a second behind

	Term Term
}

// A Term is what a record shows to people, and to programs other than dsync.
type Term struct {
	Holder            string
	Duration          time.Duration // in whole seconds
	Acquired, Renewed time.Time     // by the holder's clock, for display only
	Turns             int32         // how often the holder has changed
}

// MaxData bounds the Data of a record.
const MaxData = 252 << 10

// A Selector picks the record with a name, or else the records with a tag.
type Selector struct{ Name, Tag string }

// A Change is a write to a record, as a watch reports it.
type Change struct {
	Record
	Left bool // it was deleted, or is no longer selected; only Name and Version are set
}

// ErrStale reports a conditional write that did nothing, because the record was not
// as expected.
var ErrStale = errors.New("the record has changed")

// A Store keeps records. Its methods follow the rules of [backend.Session] on contexts,
// errors and retries. Get and List see every write that returned before they were called.
type Store interface {
	Get(ctx context.Context, name string) (Record, error)

	// List also returns the store's version at the moment that it was read.
	List(ctx context.Context, s Selector) (_ []Record, version int64, _ error)

	// Put replaces the record that has r's Version and UID, or creates it if Version is 0.
	// It returns the record as stored, or else [ErrStale].
	Put(ctx context.Context, r Record) (Record, error)

	// PutTerm is like Put, but leaves all but the Term as it is. It is for a record that
	// another program owns.
	PutTerm(ctx context.Context, r Record) (Record, error)

	// Delete removes the record that has r's Version and UID, or returns [ErrStale].
	Delete(ctx context.Context, r Record) error

	// Watch reports, in order, each change to the selected records after that version.
	// It returns when ctx ends or the watch breaks. If it returns [errors.ErrUnsupported],
	// the records are polled.
	Watch(ctx context.Context, s Selector, after int64, report func(Change)) error

	Describe(ctx context.Context) (backend.Info, error)
}

// Open starts a session on store. pins gives, by key, the name of a record that
// another program uses for its own elections, and that a holder of the key must hold too.
func Open(ctx context.Context, store Store, cfg backend.Config, pins map[string]string) (backend.Session, error) {
	s := newSession(store, cfg)
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	if len(pins) > 0 {
		return newPinned(s, pins), nil
	}
	return s, nil
}
