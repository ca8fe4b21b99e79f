package sim

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/record/recordtest"
)

// A shelf is a store of records, read as the checks read any store. It shares no code
// with package record, and its reads change nothing.
type shelf struct {
	backend.Session // nil, since the checks need only the methods below
	server          *server
	store           *recordtest.Store
	writing         sync.Mutex // makes a write and its entry in the server's books one step

	mu       sync.Mutex // guards the rest
	keys     map[string][]shelvedClaim
	cells    map[string]shelvedCell
	renewed  map[string]time.Duration // by the name of each session's record
	evictors map[int64][]*session     // by sequence number, who has asked to evict the claim
}

type shelvedClaim struct {
	Seq, Weight, Limit int64
	Session            string
	ID                 uint64
	Owner, Value       []byte
}

type shelvedCell struct {
	value string
	until time.Duration
}

const sessionRecord = "dsync.session."

func newShelf(s *server) *shelf {
	w, d := s.w, s.w.dice.fork()
	// Each write is stamped by one of several servers, whose clocks are far from the clients'.
	far := pick(d, -400*24*time.Hour, -time.Minute, time.Minute, 400*24*time.Hour)
	servers := []time.Duration{far, far + d.upTo(record.StoreSkew), far + record.StoreSkew}
	store := &recordtest.Store{NoWatch: w.noWatch, Now: func() time.Time { return time.Now().Add(pick(d, servers...)) }}
	if w.clockVersions {
		store.Version, store.Step = 1<<60+d.below(1<<60), 33_000+d.below(1_000_000)
	}
	return &shelf{
		server: s, store: store, keys: make(map[string][]shelvedClaim), cells: make(map[string]shelvedCell),
		renewed: make(map[string]time.Duration), evictors: make(map[int64][]*session),
	}
}

func (s *shelf) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Queue leaves out a claim from the first moment at which anyone may expire it.
func (s *shelf) Queue(_ context.Context, key string) (entries []backend.Entry, _ error) {
	w := s.server.w
	s.locked(func() {
		for _, c := range s.keys[key] {
			if at, ok := s.renewed[sessionRecord+c.Session]; ok && w.now() < at+w.ttl {
				entries = append(entries, backend.Entry{Seq: c.Seq, Weight: c.Weight, Limit: c.Limit, Owner: string(c.Owner), Value: string(c.Value)})
			}
		}
	})
	return entries, nil
}

// lingers reports whether a claim is still in its record, even if it has expired.
func (s *shelf) lingers(key string, seq int64) (found bool) {
	s.locked(func() { found = slices.ContainsFunc(s.keys[key], func(c shelvedClaim) bool { return c.Seq == seq }) })
	return found
}

func (s *shelf) Keys(context.Context, string) (keys []string, _ error) {
	s.locked(func() {
		for key, claims := range s.keys {
			if len(claims) > 0 {
				keys = append(keys, key)
			}
		}
	})
	return keys, nil
}

// Load leaves out a cell that has run out, as a client's Load would.
func (s *shelf) Load(_ context.Context, name string) (cell backend.Cell, _ error) {
	s.locked(func() {
		if c := s.cells[name]; s.server.w.now() <= c.until {
			cell.Value = c.value
		}
	})
	return cell, nil
}

func (s *shelf) Evict(ctx context.Context, key string, seq int64) error {
	operator, err := s.server.store.Open(ctx, backend.Config{Namespace: namespace, TTL: time.Second, Log: func(string) {}})
	if err != nil {
		return err
	}
	defer operator.Close()
	return operator.Evict(ctx, key, seq)
}

// A ledger is the store of records for one writer. It enters each write in the server's
// books at the moment that it lands.
type ledger struct {
	*recordtest.Store
	shelf *shelf
	by    *session // nil if the writer is none of the world's clients
}

func (l ledger) Put(ctx context.Context, r record.Record) (record.Record, error) {
	l.shelf.writing.Lock()
	defer l.shelf.writing.Unlock()
	r, err := l.Store.Put(ctx, r)
	if err == nil {
		l.enter(r, false)
	}
	return r, err
}

func (l ledger) Delete(ctx context.Context, r record.Record) error {
	l.shelf.writing.Lock()
	defer l.shelf.writing.Unlock()
	old, _ := l.Get(ctx, r.Name)
	err := l.Store.Delete(ctx, r)
	if err == nil {
		l.enter(old, true)
	}
	return err
}

func (l ledger) enter(r record.Record, deleted bool) {
	var data struct {
		Key, Name, Value []byte
		Claims           []shelvedClaim
		Keep             time.Duration
	}
	if err := json.Unmarshal([]byte(r.Data), &data); err != nil {
		panic(err)
	}
	if deleted {
		data.Claims, data.Value = nil, nil
	}
	s, now := l.shelf, l.shelf.server.w.now()
	switch {
	case strings.HasPrefix(r.Name, sessionRecord) && deleted:
		s.locked(func() { delete(s.renewed, r.Name) })
		l.note("", "  store: deletes %s", r.Name)
	case strings.HasPrefix(r.Name, sessionRecord):
		s.locked(func() { s.renewed[r.Name] = now })
	case strings.HasPrefix(r.Name, "dsync.key."+namespace+"."):
		l.enterQueue(string(data.Key), data.Claims, r.Version)
	case strings.HasPrefix(r.Name, "dsync.cell."+namespace+"."):
		name, cell := string(data.Name), shelvedCell{string(data.Value), never}
		if data.Keep > 0 {
			cell.until = now + data.Keep
		}
		s.server.changeRate(keyOfCell(name), func() {
			s.locked(func() { s.cells[name] = cell })
			s.server.swapped(name, cell.value)
		})
		l.note(keyOfCell(name), "  store: %.8s holds %q", name, cell.value)
	}
}

func (l ledger) enterQueue(key string, claims []shelvedClaim, version int64) {
	s, next := l.shelf, version<<8
	if version >= 1<<60 {
		next = 1<<54 + version>>9
	}
	var seqs []int64
	for i := range claims {
		if c := &claims[i]; c.Seq == 0 {
			c.Seq, next = next, next+1
			s.server.enqueued(l.by, backend.Ref{Key: key, ID: c.ID, Seq: c.Seq}, string(c.Value))
		}
		seqs = append(seqs, claims[i].Seq)
	}
	var before []shelvedClaim
	s.locked(func() { before, s.keys[key] = s.keys[key], claims })
	l.note(key, "  store: the queue is %v", seqs)
	for _, old := range before {
		var evicted bool
		s.locked(func() { evicted = slices.Contains(s.evictors[old.Seq], l.by) })
		i := slices.Index(seqs, old.Seq)
		if i < 0 && l.by != nil {
			s.server.leftByWriteOf(l.by.client, old.Seq)
		}
		switch {
		case i >= 0 && string(claims[i].Value) != string(old.Value):
			s.server.edited(old.Seq, string(claims[i].Value))
		case i >= 0:
		case evicted:
			s.server.evicted(old.Seq)
		default:
			s.server.removed(old.Seq)
		}
	}
}

func (l ledger) note(key, format string, args ...any) {
	if l.by != nil {
		l.by.client.note(key, format, args...)
	}
}
