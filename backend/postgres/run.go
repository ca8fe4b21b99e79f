package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

// borrow calls f with a connection of the pool.
func (b *Backend) borrow(ctx context.Context, f func(*pgx.Conn) error) error {
	conn, err := b.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(raw any) error {
		own, ok := raw.(*stdlib.Conn)
		if !ok {
			return backend.Permanent(fmt.Errorf(`the pool's connections are of type %T: open it with pgx's driver, "pgx"`, raw))
		}
		return f(own.Conn())
	})
}

// run sends all the statements at once: one round trip, with no lock held
// while the server waits for the client.
func (b *Backend) run(ctx context.Context, writes, reads []sqlstore.Statement) error {
	return b.borrow(ctx, func(conn *pgx.Conn) error {
		if err := keepAlive(ctx, conn.PgConn()); err != nil {
			return err
		}
		err := send(ctx, conn, writes, reads)
		if conn.PgConn().TxStatus() != 'I' && !conn.IsClosed() {
			if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
				conn.Close(ctx)
			}
		}
		return err
	})
}

// keepAlive has the server notice within 7 s, not two hours, a client that has
// vanished with a transaction half sent and its locks taken.
func keepAlive(ctx context.Context, conn *pgconn.PgConn) error {
	const done = "dsync.keepalive"
	if conn.CustomData()[done] != nil {
		return nil
	}
	_, err := conn.Exec(ctx, "SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 4").ReadAll()
	if err == nil {
		conn.CustomData()[done] = true
	}
	return err
}

func send(ctx context.Context, conn *pgx.Conn, writes, reads []sqlstore.Statement) error {
	// Each statement must see what was committed while the last one waited for
	// its lock, whatever isolation the database defaults to.
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
	// Only a plain index scan marks the entries of deleted claims, for later ones to skip.
	const plainScans = "SELECT set_config('enable_bitmapscan', 'off', true)"
	var batch pgx.Batch
	switch {
	case len(writes) == 0:
	case sqlstore.IsSchema(writes): // cannot be prepared before its tables exist
		if _, err := conn.PgConn().Exec(ctx, begin+";\n"+schema+"COMMIT").ReadAll(); err != nil {
			return err
		}
	default:
		batch.Queue(begin)
		batch.Queue(plainScans)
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

func classify(err error) error {
	// The text lists every attempt, and by default one without TLS follows a
	// refusal: only the last says why connecting failed.
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || strings.HasSuffix(err.Error(), "server refused TLS connection") {
		return backend.Permanent(fmt.Errorf("check sslmode and sslrootcert: %w", err))
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch code := refusal.Code; {
	case code == "42P01":
		return backend.Permanent(fmt.Errorf("%w: %w", sqlstore.ErrNoTable, err))
	case code == "42P05" || code == "26000":
		return backend.Permanent(fmt.Errorf("behind a pooler, set default_query_exec_mode=cache_describe: %w", err))
	case strings.HasPrefix(code, "28") || strings.Contains(refusal.Message, "authentication failed"): // PgBouncer has no code for it
		return backend.Permanent(fmt.Errorf("check the PostgreSQL user name and password: %w", err))
	case strings.HasPrefix(code, "42") || strings.HasPrefix(code, "3D") || strings.HasPrefix(code, "3F"): // rights, database, schema
		return backend.Permanent(err)
	}
	return err
}
