package record

import (
	"context"
	"errors"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// maxCells bounds how many cells' records a session remembers, each of which saves a Swap a read.
const maxCells = 256

func (s *session) Load(ctx context.Context, name string) (backend.Cell, error) {
	_, value, err := s.readCell(ctx, s.layout.cell(name))
	return backend.Cell{Value: value}, err
}

// readCell deletes a cell that has run out, since there may be no client that lives long enough to sweep.
func (s *session) readCell(ctx context.Context, name string) (Record, string, error) {
	for {
		r, err := s.store.Get(ctx, name)
		if err != nil {
			return r, "", err
		}
		d, err := decode[cellData](r)
		if err == nil && s.hasRunOut(r, d) {
			if err = s.store.Delete(ctx, r); errors.Is(err, ErrStale) {
				continue
			}
			r, d = Record{Name: name}, cellData{}
		}
		if err == nil {
			s.remember(r)
		}
		return r, string(d.Value), err
	}
}

func (s *session) hasRunOut(r Record, d cellData) bool {
	s.mu.Lock()
	lapsed := time.Since(s.renewed) > s.cfg.TTL // see checkAlive
	s.mu.Unlock()
	return d.Keep > 0 && !lapsed && time.Since(s.clock.writtenBy(r)) > d.Keep
}

func (s *session) remember(r Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cells) >= maxCells {
		clear(s.cells)
	}
	s.cells[r.Name] = r
}

func (s *session) Swap(ctx context.Context, name, from, to string, keep time.Duration) error {
	recordName := s.layout.cell(name)
	s.mu.Lock()
	r := s.cells[recordName]
	s.mu.Unlock()
	r.Name = recordName
	d, _ := decode[cellData](r) // it was checked when it was read
	for value, fresh := string(d.Value), false; ; fresh = true {
		if value == from {
			if err := s.writeCell(ctx, r, cellData{format1, []byte(name), []byte(to), keep}); !errors.Is(err, ErrStale) {
				return err
			}
		} else if fresh {
			return backend.ErrConflict
		}
		var err error
		if r, value, err = s.readCell(ctx, recordName); err != nil {
			return err
		}
	}
}

func (s *session) writeCell(ctx context.Context, r Record, d cellData) (err error) {
	if r.Data, r.Tags = encode(d), nil; d.Keep > 0 {
		r.Tags = []string{s.layout.swept}
	}
	if len(d.Value) > 0 {
		r, err = s.store.Put(ctx, r)
	} else {
		r, err = Record{Name: r.Name}, s.store.Delete(ctx, r)
	}
	if err == nil {
		s.remember(r)
	}
	return err
}
