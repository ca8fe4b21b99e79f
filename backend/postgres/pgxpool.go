package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// A poolSource is a pool of pgx. It is also the store's Pool, and the connector of
// the connections that sessions keep.
type poolSource struct{ pool *pgxpool.Pool }

func (s poolSource) borrow(ctx context.Context, f func(*pgx.Conn) error) error {
	return s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return f(conn.Conn()) })
}

// open calls the hooks that the pool would, since they may choose the password, the
// role or the schema.
func (s poolSource) open(ctx context.Context, notified pgconn.NotificationHandler) (*ownConn, error) {
	config := s.pool.Config() // a deep copy
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	conn, err := openOwn(ctx, config.ConnConfig, notified)
	if err != nil {
		return nil, err
	}
	if config.AfterConnect != nil {
		err = config.AfterConnect(ctx, conn.pgx())
	}
	if err == nil {
		conn.beforeClose = config.BeforeClose
		err = prepareConn(ctx, config, conn.pgx())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// prepareConn calls the hook that the pool calls before it lends a connection.
func prepareConn(ctx context.Context, config *pgxpool.Config, conn *pgx.Conn) (err error) {
	usable := true
	if config.PrepareConn != nil {
		usable, err = config.PrepareConn(ctx, conn)
	} else if older := config.BeforeAcquire; older != nil { //nolint:staticcheck // the pool still calls it
		usable = older(ctx, conn)
	}
	if err == nil && !usable {
		return errors.New("the pool's PrepareConn or BeforeAcquire has refused a new connection")
	}
	return err
}

// Connect implements [driver.Connector].
func (s poolSource) Connect(ctx context.Context) (driver.Conn, error) {
	// If AfterConnect runs LISTEN, pgx would otherwise store notifications without end.
	conn, err := s.open(ctx, func(*pgconn.PgConn, *pgconn.Notification) {})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Driver implements [driver.Connector].
func (poolSource) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

// Stats implements the store's Pool.
func (s poolSource) Stats() sql.DBStats {
	stat := s.pool.Stat()
	return sql.DBStats{MaxOpenConnections: int(stat.MaxConns()), InUse: int(stat.AcquiredConns()), Idle: int(stat.IdleConns())}
}

// PingContext implements the store's Pool.
func (s poolSource) PingContext(ctx context.Context) error { return s.pool.Ping(ctx) }
