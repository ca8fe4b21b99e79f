// Package sqlstore is the backend that PostgreSQL, MySQL and SQLite share.
//
// A session is a row with an expiry time. A claim is a row that counts for as
// long as its session's row exists. A client never skips a session because it
// looks expired. It deletes the session first, and the row's lock decides between
// that and a renewal. No lock is held between calls, and the only connection that
// is kept is the reserve.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// Format is the version of the tables, kept in dsync_format.
const Format = 1

// ErrNoTable reports that the tables have yet to be created.
var ErrNoTable = errors.New("a table is missing")

// ErrOutOfOrder reports that a transaction was rolled back, because it would have
// put a claim ahead of one that is in the queue.
var ErrOutOfOrder = errors.New("the sequence of dsync_claims is behind its rows")

// A Store has the methods of a [backend.Backend], except Close.
type Store struct {
	pool          Pool            // nil if New was given no database
	join          func() *reserve // returns a new session's reserve
	dialect       Dialect
	remove, evict string   // the dialect's Delete, by session and ID, and by queue and seq
	translated    sync.Map // from a query to its text in the dialect

	// busy has an element for each running request that is not urgent. It has
	// room for the connections of the pool that the reserve does not keep.
	busy chan struct{}
}

// A Pool has the connections for the requests that are not urgent. [sql.DB] is one.
type Pool interface {
	Stats() sql.DBStats // only MaxOpenConnections, InUse and Idle are read
	PingContext(context.Context) error
}

// mostBusy is how many requests that are not urgent may run at once on a large pool.
const mostBusy = 8

// New returns a Store on the database that d.Run reaches through db.
func New(db *sql.DB, d Dialect) *Store {
	if db == nil { // Open reports it
		return &Store{dialect: d}
	}
	room := mostBusy
	if size := db.Stats().MaxOpenConnections; size > 0 {
		room = size - 1
	}
	return newStore(db, room, func() *reserve { return joinReserve(db) }, d)
}

// NewBeside returns a Store on the database that d.Run reaches through pool. It keeps
// none of the pool's connections. Each session opens one of its own with connector.
func NewBeside(pool Pool, connector driver.Connector, d Dialect) *Store {
	return newStore(pool, pool.Stats().MaxOpenConnections, func() *reserve { return privateReserve(connector) }, d)
}

func newStore(pool Pool, room int, join func() *reserve, d Dialect) *Store {
	if d.WhenFree == nil {
		d.WhenFree = func(_ context.Context, f func() error) error { return f() }
	}
	d.Unreplicated = cmp.Or(d.Unreplicated, "FALSE")
	return &Store{
		pool: pool, join: join, dialect: d, busy: make(chan struct{}, max(1, min(room, mostBusy))),
		remove: strings.Replace(d.Delete, "{claim}", "session = ? AND id = ?", 1),
		evict:  strings.Replace(d.Delete, "{claim}", "queue = ? AND seq = ?", 1),
	}
}

// Open implements [backend.Backend].
func (s *Store) Open(ctx context.Context, cfg backend.Config) (_ backend.Session, err error) {
	if s.pool == nil {
		return nil, backend.Permanent(fmt.Errorf("the %s backend was given a nil *sql.DB: pass New the one that sql.Open returns", s.dialect.Name))
	}
	// The kept connection is taken first, so that the one which Open warms up is
	// left for the first acquire.
	kept := s.join()
	defer func() {
		if err != nil {
			kept.leave()
		}
	}()
	if err := s.dialect.WhenFree(ctx, func() error { return kept.fill(ctx) }); err != nil {
		return nil, s.dialect.Classify(err)
	}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	n := &session{Store: s, cfg: cfg, id: rand.Int64()}
	open := s.statement("INSERT INTO dsync_sessions (id, expires, renewals) VALUES (?, {now} + ?, 0)", n.id, n.ttl())
	if err := s.write(ctx, open); err != nil {
		return nil, err
	}
	n.life = backendkit.NewLife(context.WithValue(context.Background(), heardKey{}, cfg.Heard))
	n.reserve = kept
	n.leave = sync.OnceFunc(n.reserve.leave)
	width, size := s.dialect.Width, s.dialect.Batch
	n.arrivals, n.looks = newGatherer(n, width, size, s.busy, n.enqueueAll), newGatherer(n, width, size, s.busy, n.lookAll)
	n.confirmations = newGatherer(n, width, size, s.busy, n.confirmAll)
	// One batch of removals runs at a time, so a renewal waits behind no more than one.
	n.removals = newGatherer(n, 1, s.dialect.RemoveBatch, make(chan struct{}, cap(s.busy)+1), n.removeAll)
	n.spends = backendkit.Batcher[[]backend.Step, []backend.Outcome]{
		Width: min(cap(s.busy), s.dialect.SpendWidth), Size: spendCalls, Run: n.spendAll, Life: n.life,
	}
	n.poller = &poller{session: n, wake: make(chan struct{}, 1), wanted: make(chan struct{}, 1), interests: make(map[*interest]struct{})}
	return n, nil
}

// prepare checks the tables, and creates them only if they are missing. A user
// who may not create tables can then run once someone else has created them.
func (s *Store) prepare(ctx context.Context) error {
	var format sql.NullInt64
	check := s.statement("SELECT MAX(version) FROM dsync_format").rows(into(&format))
	err := s.read(ctx, check)
	if errors.Is(err, ErrNoTable) || err == nil && !format.Valid {
		var ddl []Statement
		for text := range strings.SplitSeq(strings.TrimSuffix(s.dialect.Schema, ";\n"), ";\n") {
			ddl = append(ddl, Statement{SQL: text, schema: true})
		}
		if err = s.run(ctx, nil, ddl, []Statement{check}); err != nil {
			return fmt.Errorf("creating dsync's tables (an administrator can, from the backend's Schema): %w", err)
		}
	}
	if err != nil {
		return err
	}
	if format.Int64 != Format {
		return backend.Permanent(fmt.Errorf("dsync's tables are in format %d, and this version knows format %d: upgrade it", format.Int64, Format))
	}
	fatal, err := s.unsafeSettings(ctx, true)
	if err == nil && len(fatal) > 0 {
		err = backend.Permanent(errors.New(fatal[0]))
	}
	return err
}

func (s *Store) unsafeSettings(ctx context.Context, fatal bool) (warnings []string, _ error) {
	for _, setting := range s.dialect.Settings {
		if setting.Fatal != fatal {
			continue
		}
		var unsafe bool
		if err := s.read(ctx, s.statement(setting.Unsafe).rows(into(&unsafe))); err != nil {
			return nil, err
		}
		if unsafe {
			warnings = append(warnings, setting.Warning)
		}
	}
	return warnings, nil
}

// run sends statements at once, on conn or else on any connection of the pool. A
// session calls it, and read and write, from inside request or urgent.
func (s *Store) run(ctx context.Context, conn *Conn, writes, reads []Statement) error {
	if err := s.dialect.Run(ctx, conn, writes, reads); err != nil {
		return s.dialect.Classify(err)
	}
	Heard(ctx)
	// PostgreSQL reports success for a commit whose wait for a standby is cancelled.
	return ctx.Err()
}

func (s *Store) read(ctx context.Context, reads ...Statement) error {
	return s.run(ctx, nil, nil, reads)
}

func (s *Store) write(ctx context.Context, w Statement) error {
	return s.run(ctx, nil, []Statement{w}, nil)
}

// PoolSize suits a pool that serves nothing but a Store.
const PoolSize = 4

// Own returns a backend on a pool that was opened just for it. Closing the
// backend closes the pool.
func Own[B backend.Backend](db *sql.DB, newBackend func(*sql.DB) B) backend.Backend {
	db.SetMaxOpenConns(PoolSize)
	db.SetMaxIdleConns(PoolSize)
	return owner{newBackend(db), db}
}

type owner struct {
	backend.Backend
	db *sql.DB
}

func (o owner) Close() error { return o.db.Close() }
