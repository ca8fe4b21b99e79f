// Package mysql is the dsync backend for MySQL 8 and MariaDB 10.5 and later,
// with a single primary.
//
// It registers the URL
//
//	mysql://user:password@host:3306/db?cacert=ca.pem&cert=c.pem&key=k.pem
//
// which also takes the options of github.com/go-sql-driver/mysql, such as
// tls=true, and the mysql client's ssl-mode. mariadb:// is the same.
//
// Claims are rows, so a held lock does not keep a connection busy. The tables are
// created on first use, or beforehand from [Schema]. MySQL has no notifications, so
// waiters poll. One query serves all the waiters of a client, and the next in line
// polls at least every 100 ms.
//
// All of dsync's guarantees hold as long as the database keeps what it committed.
package mysql

import (
	"context"
	"crypto/tls"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

//go:embed schema.sql
var schema string

// Schema returns the statements that create dsync's tables, for use when the
// application has no right to create tables.
func Schema() string { return schema }

// A Backend keeps queues in MySQL or MariaDB.
type Backend struct {
	runner sqlstore.Runner
	store  *sqlstore.Store

	interpolates bool         // the pool is known to need no round trip to prepare a statement
	clockAhead   atomic.Int64 // the server's clock at the last step, minus ours when that was sent, in ns
}

// New returns a backend on a pool that the caller owns. Its connections must
// have autocommit on, as they do by default, and should have rejectReadOnly.
// With interpolateParams, rates on several keys take a round trip less.
//
// While a client is open, one of the pool's connections is kept for renewals and
// releases, so the pool should allow at least two. To replace that connection while
// the pool is full, the backend briefly raises the pool's limit by one.
//
// If db is nil, [Backend.Open] fails.
func New(db *sql.DB) *Backend {
	b := &Backend{runner: sqlstore.Runner{DB: db}}
	b.store = sqlstore.New(db, sqlstore.Dialect{
		Name:       "MySQL",
		Guarantees: []string{"Waiters poll, so a hand-over can take up to 100 ms."},
		Version:    "SELECT VERSION()",
		Settings:   settings,
		Schema:     schema,
		// This is from before any lock wait, which only makes a session end
		// earlier than it might, and never before its client expects.
		Now:        "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)",
		InsertMany: insertMany,
		// To save a sort, the server could otherwise go through the claims of all keys.
		ByQueue: "FORCE INDEX (queue)",
		// Only MariaDB runs the comment. MySQL defaults to AFTER_SYNC, which hides a commit until a replica has it.
		Unreplicated: "(0 /*M! OR @@rpl_semi_sync_master_enabled AND @@rpl_semi_sync_master_wait_point = 'AFTER_COMMIT' */)",
		InsertCell:   "INSERT IGNORE " + sqlstore.IntoCells,
		Delete:       sqlstore.DeleteClaim,
		Width:        3,
		Batch:        64,
		RemoveBatch:  512,
		Spend:        b.spend,
		SpendWidth:   8,
		DropCells:    sqlstore.DropCells,
		Run:          b.run,
		Classify:     classify,
	})
	return b
}

// Open implements [backend.Backend].
func (b *Backend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	return b.store.Open(ctx, cfg)
}

// run repeats a statement that a deadlock has rolled back. Batches of claims can
// deadlock on the gaps of an index. Reads take no lock, so only the write can fail so.
func (b *Backend) run(ctx context.Context, conn *sqlstore.Conn, writes, reads []sqlstore.Statement) error {
	for {
		err := b.runner.Run(ctx, conn, writes, reads)
		if refusal, ok := errors.AsType[*mysql.MySQLError](err); !ok || refusal.Number != 1213 {
			return err
		}
	}
}

// Close frees the backend's prepared statements.
func (b *Backend) Close() error { return b.runner.Close() }

// classify leaves deadlocks and lock timeouts unmarked, for the engine to retry.
func classify(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, mysql.ErrNoTLS) {
		return backend.Permanent(fmt.Errorf("check the tls and cacert options: %w", err))
	}
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return err
	}
	switch state := string(refusal.SQLState[:]); {
	case state == "42S02":
		return backend.Permanent(fmt.Errorf("%w: %w", sqlstore.ErrNoTable, err))
	case state == "28000":
		return backend.Permanent(fmt.Errorf("check the MySQL user name and password: %w", err))
	case refusal.Number == 1203 || refusal.Number == 1226 || refusal.Number == 1461: // limits, though of class 42
		return err
	case state[:2] == "42" || state == "3D000" || refusal.Number == 3159: // rights, database, TLS required
		return backend.Permanent(err)
	}
	return err
}
