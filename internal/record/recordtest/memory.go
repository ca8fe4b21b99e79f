// Package recordtest keeps versioned records in memory, for tests of package record.
package recordtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
)

// A Store is a [record.Store] in memory. Set its fields before use.
type Store struct {
	Now     func() time.Time // its clock; nil means time.Now
	NoWatch bool
	Step    int64 // how far each write raises the version; 0 means 1
	Version int64 // the latest

	mu      sync.Mutex // guards Version and the rest
	records map[string]record.Record
	history []write // the latest writes
	lost    int64   // the writes up to this version have left history
	written chan struct{}
}

type write struct {
	version       int64
	before, after record.Record
}

const maxHistory = 4096

func selects(s record.Selector, r record.Record) bool {
	return r.Version != 0 && (r.Name == s.Name || slices.Contains(r.Tags, s.Tag))
}

// Get implements [record.Store].
func (s *Store) Get(ctx context.Context, name string) (record.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.records[name]
	r.Name = name
	return r, ctx.Err()
}

// All returns every record, by name.
func (s *Store) All() []record.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sorted(func(record.Record) bool { return true })
}

func (s *Store) sorted(pick func(record.Record) bool) (records []record.Record) {
	picked := make(map[string]record.Record)
	for name, r := range s.records {
		if pick(r) {
			picked[name] = r
		}
	}
	for _, name := range slices.Sorted(maps.Keys(picked)) {
		records = append(records, picked[name])
	}
	return records
}

// List implements [record.Store].
func (s *Store) List(ctx context.Context, sel record.Selector) ([]record.Record, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sorted(func(r record.Record) bool { return selects(sel, r) }), s.Version, ctx.Err()
}

// Put implements [record.Store].
func (s *Store) Put(ctx context.Context, r record.Record) (record.Record, error) {
	if len(r.Data) > record.MaxData {
		return record.Record{}, backend.Permanent(errors.New("the record is too large"))
	}
	return s.write(ctx, r, func(record.Record) *record.Record { return &r })
}

// PutTerm implements [record.Store].
func (s *Store) PutTerm(ctx context.Context, r record.Record) (record.Record, error) {
	return s.write(ctx, r, func(old record.Record) *record.Record {
		old.Name, old.Term = r.Name, r.Term
		return &old
	})
}

// Delete implements [record.Store].
func (s *Store) Delete(ctx context.Context, r record.Record) error {
	_, err := s.write(ctx, r, func(record.Record) *record.Record { return nil })
	return err
}

func (s *Store) write(ctx context.Context, expected record.Record, change func(record.Record) *record.Record) (r record.Record, _ error) {
	if err := ctx.Err(); err != nil {
		return r, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[expected.Name]
	next := change(old)
	if old.Version != expected.Version || old.UID != expected.UID || old.Version == 0 && next == nil {
		return r, record.ErrStale
	}
	s.Version += max(s.Step, 1)
	delete(s.records, expected.Name)
	if next != nil {
		now := time.Now
		if s.Now != nil {
			now = s.Now
		}
		r = *next
		if r.Version, r.Written = s.Version, now().Truncate(time.Second); r.UID == "" {
			r.UID = strconv.FormatInt(s.Version, 10)
		}
		if s.records == nil {
			s.records = make(map[string]record.Record)
		}
		s.records[r.Name] = r
	}
	if s.history = append(s.history, write{s.Version, old, r}); len(s.history) > maxHistory {
		s.lost, s.history = s.history[0].version, s.history[1:]
	}
	if s.written != nil {
		close(s.written)
		s.written = nil
	}
	return r, nil
}

// Watch implements [record.Store].
func (s *Store) Watch(ctx context.Context, sel record.Selector, after int64, report func(record.Change)) error {
	if s.NoWatch {
		return errors.ErrUnsupported
	}
	for {
		s.mu.Lock()
		if s.written == nil {
			s.written = make(chan struct{})
		}
		history, lost, written := s.history, s.lost, s.written
		s.mu.Unlock()
		if after < lost {
			return errors.New("the version is too old to watch")
		}
		i := len(history)
		for i > 0 && history[i-1].version > after {
			i--
		}
		for _, w := range history[i:] {
			if after = w.version; selects(sel, w.after) {
				report(record.Change{Record: w.after})
			} else if selects(sel, w.before) {
				report(record.Change{Record: record.Record{Name: w.before.Name, Version: w.version}, Left: true})
			}
		}
		select {
		case <-written:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Describe implements [record.Store].
func (s *Store) Describe(context.Context) (backend.Info, error) {
	return backend.Info{Store: "records in memory"}, nil
}

// A Backend runs package record on a store.
type Backend struct {
	Store record.Store
	Pins  map[string]string
}

// Open implements [backend.Backend].
func (b Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	return record.Open(ctx, b.Store, cfg, b.Pins)
}

// Close implements [backend.Backend].
func (Backend) Close() error { return nil }
