package postgres

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dsync-go/dsync/internal/sqlstore"
)

// run sends all the statements at once: one round trip, with no lock held
// while the server waits for the client.
func (b *Backend) run(ctx context.Context, kept *sqlstore.Conn, writes, reads []sqlstore.Statement) error {
	exchange := func(conn *pgx.Conn) error {
		if err := keepAlive(ctx, conn.PgConn()); err != nil {
			return err
		}
		return send(ctx, conn, writes, reads)
	}
	if kept == nil {
		return b.transact(ctx, exchange)
	}
	return unwrap(kept.Conn, func(conn *pgx.Conn) error {
		err := withCleanUp(ctx, exchange)(conn)
		// No pool retires the kept connection, so it can outlive the rights of a user
		// that has been rotated out. A new one logs in as the current user.
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, "42") {
			conn.Close(ctx)
		}
		return err
	})
}

// transact calls f with a connection of the pool, and cleans up after a transaction of f's that fails.
func (b *Backend) transact(ctx context.Context, f func(*pgx.Conn) error) error {
	return b.source.borrow(ctx, withCleanUp(ctx, f))
}

func withCleanUp(ctx context.Context, f func(*pgx.Conn) error) func(*pgx.Conn) error {
	return func(conn *pgx.Conn) error {
		err := f(conn)
		if state := conn.PgConn().CustomData(); state[waitCancelled] != nil {
			delete(state, waitCancelled)
			err = cmp.Or(err, errWaitCancelled)
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "25006" {
			conn.Close(ctx) // it is read-only, and after a failover the same name leads elsewhere
		}
		if conn.PgConn().TxStatus() != 'I' && !conn.IsClosed() {
			if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
				conn.Close(ctx)
			}
		}
		return err
	}
}

const (
	// Each statement must see what was committed while the last one waited for
	// its lock, whatever isolation the database defaults to.
	begin = "BEGIN ISOLATION LEVEL READ COMMITTED"

	// setKeepAlive makes the server notice a vanished client within 7 s instead of two
	// hours. Such a client may have sent half a transaction and taken its locks.
	setKeepAlive = `SELECT set_config('tcp_keepalives_idle', '3', false), set_config('tcp_keepalives_interval', '1', false),
		set_config('tcp_keepalives_count', '4', false)`

	// Only a plain index scan marks the entries of deleted claims, for later ones to skip.
	plainScans = "SELECT set_config('enable_bitmapscan', 'off', true)"

	// keptAlive is in the CustomData of a connection that has run setKeepAlive.
	keptAlive = "dsync.keepalive"

	// waitCancelled is there from noteCancelledWait until the end of the request.
	waitCancelled = "dsync.cancelled"
)

var errWaitCancelled = errors.New("a commit's wait for the standby was cancelled")

// noteCancelledWait is the OnNotice of connections that dsync opens. If the wait for a
// standby is cancelled, the server reports the commit as a success, with a warning.
func noteCancelledWait(conn *pgconn.PgConn, n *pgconn.Notice) {
	if n.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[waitCancelled] = true
	}
}

func keepAlive(ctx context.Context, conn *pgconn.PgConn) error {
	if conn.CustomData()[keptAlive] != nil {
		return nil
	}
	_, err := conn.Exec(ctx, setKeepAlive).ReadAll()
	if err == nil {
		conn.CustomData()[keptAlive] = true
		sqlstore.Heard(ctx)
	}
	return err
}

func send(ctx context.Context, conn *pgx.Conn, writes, reads []sqlstore.Statement) error {
	batch := pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(writes)+len(reads)+4)}
	switch {
	case len(writes) == 0:
	case sqlstore.IsSchema(writes): // cannot be prepared before its tables exist
		if _, err := conn.PgConn().Exec(ctx, begin+";\n"+schema+"COMMIT").ReadAll(); err != nil {
			return err
		}
	default:
		batch.Queue(begin)
		if !strings.HasPrefix(writes[0].SQL, plainScans) { // the locks include it, to save a statement
			batch.Queue(plainScans)
		}
		queue(&batch, writes)
		// Reads come after, since sending their rows waits for the client.
		if batch.Queue("COMMIT"); len(reads) > 0 {
			batch.Queue(plainScans)
		}
	}
	queue(&batch, reads)
	return conn.SendBatch(ctx, &batch).Close()
}

func queue(batch *pgx.Batch, statements []sqlstore.Statement) {
	for _, st := range statements {
		queued := batch.Queue(st.SQL, st.Args...)
		if st.Changed != nil {
			queued.Exec(func(tag pgconn.CommandTag) error {
				*st.Changed = tag.RowsAffected()
				return nil
			})
		}
		if st.Row != nil {
			queued.Query(func(rows pgx.Rows) error {
				for rows.Next() {
					if err := st.Row(rows); err != nil {
						return err
					}
				}
				return rows.Err()
			})
		}
	}
}
