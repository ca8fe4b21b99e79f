package postgres

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// silence is how long a listener hears nothing before it checks its connection.
const silence = 5 * time.Second

// listen opens a connection with the pool's settings. It does not take one from
// the pool, which may be small.
func (b *Backend) listen(ctx context.Context, ready func(), heard func(seq int64, candidate bool)) error {
	starting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	own, err := b.source.open(starting, func(_ *pgconn.PgConn, n *pgconn.Notification) {
		digits, candidate := strings.CutSuffix(n.Payload, "c")
		if seq, err := strconv.ParseInt(digits, 10, 64); err == nil {
			heard(seq, candidate)
		}
	})
	if err != nil {
		return err
	}
	defer own.Close()
	conn := own.pgx().PgConn()
	pooled, err := isPooler(starting, conn)
	if err != nil {
		return err
	}
	if pooled {
		return errors.ErrUnsupported // LISTEN would succeed, and deliver nothing
	}
	if err := subscribe(ctx, conn); err != nil {
		return err
	}
	ready()
	for {
		quiet, cancel := context.WithTimeout(ctx, silence)
		err := conn.WaitForNotification(quiet)
		cancel()
		if pgconn.Timeout(err) {
			err = subscribe(ctx, conn)
		}
		if err != nil {
			return err
		}
	}
}

// subscribe fails on a server that has become read-only. After a failover its
// name leads to the new primary, and this server will announce nothing.
func subscribe(ctx context.Context, conn *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	results, err := conn.Exec(ctx, "LISTEN dsync; SHOW transaction_read_only").ReadAll()
	if err == nil && string(results[1].Rows[0][0]) == "on" {
		return errors.New("the server is read-only")
	}
	return err
}

// isPooler reports whether conn has reached a pooler, which makes up the process
// ID that it gives its clients.
func isPooler(ctx context.Context, conn *pgconn.PgConn) (bool, error) {
	results, err := conn.Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return false, err
	}
	return string(results[0].Rows[0][0]) != strconv.FormatUint(uint64(conn.PID()), 10), nil
}
