package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

// A source is the pool that a Backend was given.
type source interface {
	// borrow calls f with a connection of the pool.
	borrow(ctx context.Context, f func(*pgx.Conn) error) error

	// open makes a connection outside the pool, with the pool's settings.
	open(ctx context.Context, notified pgconn.NotificationHandler) (*ownConn, error)
}

// An ownConn is a connection outside the pool.
type ownConn struct {
	*stdlib.Conn
	beforeClose func(*pgx.Conn) // may be nil
}

// openOwn changes config, which must be the caller's own copy.
func openOwn(ctx context.Context, config *pgx.ConnConfig, notified pgconn.NotificationHandler) (*ownConn, error) {
	config.OnNotification = notified
	// The application's handler may wait for the server to confirm a cancellation.
	// On a silent connection, that would use up the time for the next renewal.
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}
	}
	conn, err := stdlib.GetConnector(*config, stdlib.OptionShouldPing(shouldPing)).Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &ownConn{Conn: conn.(*stdlib.Conn)}, nil
}

func (c *ownConn) pgx() *pgx.Conn { return c.Conn.Conn() }

// Close implements [database/sql/driver.Conn].
func (c *ownConn) Close() error {
	if c.beforeClose != nil {
		c.beforeClose(c.pgx())
	}
	return c.Conn.Close()
}

// unwrap calls f with pgx's own form of conn.
func unwrap(conn *sql.Conn, f func(*pgx.Conn) error) error {
	return conn.Raw(func(raw any) error {
		switch raw := raw.(type) {
		case *stdlib.Conn:
			return f(raw.Conn())
		case *ownConn:
			return f(raw.pgx())
		}
		return backend.Permanent(fmt.Errorf(`the pool's connections are of type %T: open it with pgx's driver, "pgx"`, raw))
	})
}

// A sqlSource is a pool of database/sql.
type sqlSource struct{ db *sql.DB }

func (s sqlSource) borrow(ctx context.Context, f func(*pgx.Conn) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return unwrap(conn, f)
}

// open copies the settings of a connection, since a [sql.DB] does not show its own.
func (s sqlSource) open(ctx context.Context, notified pgconn.NotificationHandler) (*ownConn, error) {
	var config *pgx.ConnConfig
	if err := s.borrow(ctx, func(conn *pgx.Conn) error { config = conn.Config(); return nil }); err != nil {
		return nil, err
	}
	return openOwn(ctx, config, notified)
}

// A shrinkingSource is the pool that a URL makes. It keeps only one idle connection
// once its requests have stopped overlapping. A limit on idle time would close the last
// one too, and a client that calls seldom would have to log in for each call.
type shrinkingSource struct {
	sqlSource
	borrowers atomic.Int64
	shrink    *time.Timer
}

func newShrinkingSource(db *sql.DB) *shrinkingSource {
	return &shrinkingSource{sqlSource: sqlSource{db}, shrink: time.AfterFunc(sqlstore.IdleAfter, func() { db.SetMaxIdleConns(1) })}
}

func (s *shrinkingSource) borrow(ctx context.Context, f func(*pgx.Conn) error) error {
	borrowers := s.borrowers.Add(1)
	defer s.borrowers.Add(-1)
	if borrowers > 1 {
		s.db.SetMaxIdleConns(sqlstore.PoolSize)
		s.shrink.Reset(sqlstore.IdleAfter)
	}
	return s.sqlSource.borrow(ctx, f)
}
