package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"time"
)

// A Conn is one connection of a pool, with the statements that a [Runner] has
// prepared on it. Only one goroutine may use it at a time.
type Conn struct {
	*sql.Conn
	prepared map[string]*sql.Stmt // by query
}

func (c *Conn) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := c.prepared[query]; ok {
		return stmt, nil
	}
	stmt, err := c.PrepareContext(ctx, query)
	if err == nil {
		c.prepared[query] = stmt
		Heard(ctx)
	}
	return stmt, err
}

// usable makes the check that the pool makes before it reuses a connection.
func (c *Conn) usable(ctx context.Context) bool {
	var broken error
	err := c.Raw(func(raw any) error {
		if resetter, ok := raw.(driver.SessionResetter); ok {
			broken = resetter.ResetSession(ctx)
		}
		return nil
	})
	return err == nil && broken == nil
}

// giveBack returns the connection to the pool, which checks it before its next use.
func (c *Conn) giveBack() {
	for _, stmt := range c.prepared {
		stmt.Close()
	}
	c.Close()
}

// A reserve is the connection that is kept from a pool for renewals and removals.
// Neither the application nor dsync's other requests can take it. All sessions on
// a pool share one, so that many backends cannot use up the pool.
//
// A private reserve is one session's own connection, outside the application's pool.
type reserve struct {
	db       *sql.DB
	private  bool // db serves nothing else
	sessions int  // guarded by the mutex of reserves

	turn    chan struct{}                      // holds a value during a request, and so guards conn
	conn    *Conn                              // nil if none is kept
	removal atomic.Pointer[context.CancelFunc] // cancels the removal that has the turn
}

var reserves = struct {
	sync.Mutex // guards byPool
	byPool     map[*sql.DB]*reserve
}{byPool: make(map[*sql.DB]*reserve)}

// joinReserve returns the reserve of db. The caller must leave it.
func joinReserve(db *sql.DB) *reserve {
	reserves.Lock()
	defer reserves.Unlock()
	if reserves.byPool[db] == nil {
		reserves.byPool[db] = &reserve{db: db, turn: make(chan struct{}, 1)}
	}
	reserves.byPool[db].sessions++
	return reserves.byPool[db]
}

// privateReserve returns a reserve for one session, which must leave it.
func privateReserve(connector driver.Connector) *reserve {
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0) // a connection that is given back is closed
	return &reserve{db: db, private: true, sessions: 1, turn: make(chan struct{}, 1)}
}

// leave is called once a session's requests have ended. The last session to leave
// gives the connection back.
func (r *reserve) leave() {
	reserves.Lock()
	r.sessions--
	last := r.sessions == 0
	if last {
		delete(reserves.byPool, r.db)
	}
	reserves.Unlock()
	if last && r.conn != nil {
		r.conn.giveBack()
	}
	if r.private {
		r.db.Close()
	}
}

// canKeep reports false for a pool of one, which cannot spare a connection.
func (r *reserve) canKeep() bool { return r.db.Stats().MaxOpenConnections != 1 }

// take waits for the turn, and reports whether it has it. It returns false at once
// if the reserve is not private and its pool has a connection to spare. If patience
// is positive, take cancels a removal that keeps it waiting for so long.
func (r *reserve) take(ctx context.Context, patience time.Duration) (bool, error) {
	select {
	case r.turn <- struct{}{}:
		return true, nil
	default:
	}
	if pool := r.db.Stats(); !r.private && (pool.MaxOpenConnections == 0 || pool.InUse < pool.MaxOpenConnections) {
		return false, nil
	}
	if cancel := r.removal.Load(); cancel != nil && patience > 0 {
		defer time.AfterFunc(patience, *cancel).Stop()
	}
	select {
	case r.turn <- struct{}{}:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// giveUp ends the turn, if take has given it.
func (r *reserve) giveUp(kept bool) {
	if kept {
		<-r.turn
	}
}

// fill takes a connection from the pool, unless one is kept or in use already.
func (r *reserve) fill(ctx context.Context) (err error) {
	select {
	case r.turn <- struct{}{}:
		if r.conn == nil {
			_, err = r.connection(ctx)
		}
		<-r.turn
	default:
	}
	return err
}

// connection returns the kept connection, and first replaces one that has broken.
// It returns nil for a pool of one, which cannot spare any.
func (r *reserve) connection(ctx context.Context) (*Conn, error) {
	spare := r.canKeep()
	if r.conn != nil && (!spare || !r.conn.usable(ctx)) {
		// The check may have used up the time. The broken connection then keeps its
		// place in the pool for the next attempt.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		defer r.conn.giveBack() // last, or the application would get its place in the pool
		r.conn = nil
	}
	if r.conn == nil && spare {
		conn, err := r.draw(ctx)
		if err != nil {
			return nil, err
		}
		r.conn = &Conn{Conn: conn, prepared: make(map[string]*sql.Stmt)}
	}
	return r.conn, nil
}

// draw takes a connection without waiting behind the application. A [sql.DB] has no
// priorities and does not show how to connect outside it. So if it is full, draw
// raises its limit by one for the call, which wakes none of those who wait.
func (r *reserve) draw(ctx context.Context) (*sql.Conn, error) {
	if pool := r.db.Stats(); pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections {
		raised := pool.InUse + 1
		r.db.SetMaxOpenConns(raised)
		defer func() {
			if r.db.Stats().MaxOpenConnections == raised { // the application has not set another
				r.db.SetMaxOpenConns(pool.MaxOpenConnections)
			}
		}()
	}
	return r.db.Conn(ctx)
}

// urgent is like request, but does not queue behind ordinary requests. It gives do
// the kept connection, or nil for any connection of the pool.
func urgent[T any](ctx context.Context, s *session, do func(context.Context, *Conn) (T, error)) (T, error) {
	// A removal takes up to twice the round trips of a renewal, and three on a new connection.
	kept, err := s.reserve.take(ctx, max(s.slowAnswer()*3/4, s.cfg.TTL/10))
	if err != nil {
		return *new(T), err
	}
	// The grace is short, because the next attempt needs a dead connection replaced at once.
	return finish(ctx, s, s.slowAnswer(), func() { s.reserve.giveUp(kept) }, func(ctx context.Context) (T, error) {
		conn, err := s.connection(ctx, kept)
		if err != nil {
			return *new(T), err
		}
		return do(ctx, conn)
	})
}

// yielding is urgent for a removal, which is already running as a request. A renewal
// that has to wait too long for it cancels it.
func yielding[T any](ctx context.Context, s *session, do func(context.Context, *Conn) (T, error)) (T, error) {
	if err := ctx.Err(); err != nil { // a closed session has left the reserve
		return *new(T), err
	}
	r := s.reserve
	kept, err := r.take(ctx, 0)
	if err != nil {
		return *new(T), err
	}
	defer r.giveUp(kept)
	if kept {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		r.removal.Store(&cancel)
		defer r.removal.Store(nil)
	}
	conn, err := s.connection(ctx, kept)
	if err != nil {
		return *new(T), err
	}
	return do(ctx, conn)
}

// connection returns the kept connection if the caller has the turn, and otherwise nil.
func (s *session) connection(ctx context.Context, kept bool) (*Conn, error) {
	if !kept {
		return nil, nil
	}
	conn, err := s.reserve.connection(ctx)
	if err != nil {
		return nil, s.dialect.Classify(err)
	}
	return conn, nil
}
