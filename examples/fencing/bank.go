//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/sqlite"
	"github.com/dsync-go/dsync/fence/sqlfence"
)

// A bank is one account, and its lock, in a SQLite file.
type bank struct {
	db     *sql.DB
	locks  *dsync.Client
	fence  *sqlfence.Fence
	fenced bool
}

func openBank(ctx context.Context, file string, fenced bool) (b bank, err error) {
	b.fenced = fenced
	if b.locks, err = dsync.Open(ctx, sqlite.URL(file), dsync.WithTTL(2*time.Second), dsync.WithLogger(zap.NewNop())); err != nil {
		return b, err
	}
	if b.db, err = sql.Open("sqlite", file+"?_pragma=busy_timeout(10000)&_txlock=immediate"); err != nil {
		return b, err
	}
	if _, err = b.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS account AS SELECT 100 AS balance"); err != nil {
		return b, err
	}
	b.fence, err = sqlfence.New(ctx, b.db, sqlfence.SQLite)
	return b, err
}

func (b bank) close() {
	b.locks.Close()
	b.db.Close()
}

// deposit reads the balance, calls meanwhile, and writes the new balance.
func (b bank) deposit(ctx context.Context, who string, amount int, meanwhile func() error) error {
	lease, err := dsync.NewMutex(b.locks, "account").Acquire(ctx)
	if err != nil {
		return err
	}
	defer lease.Release() //nolint:errcheck // A's reports the loss, too late to help

	var balance int
	err = b.transact(ctx, lease.Token(), func(tx *sql.Tx) error { return tx.QueryRow("SELECT balance FROM account").Scan(&balance) })
	if err != nil {
		return err
	}
	fmt.Printf("  %s takes the lock with token %d, and reads %d.\n", who, lease.Token(), balance)
	if err := meanwhile(); err != nil {
		return err
	}

	// Checking lease.Err here would not do: the pause could come just after it.
	err = b.transact(ctx, lease.Token(), func(tx *sql.Tx) error {
		_, err := tx.Exec("UPDATE account SET balance = ?", balance+amount)
		return err
	})
	switch {
	case errors.Is(err, dsync.ErrStaleToken):
		fmt.Printf("  %s's write is refused: %v.\n", who, err)
	case err != nil:
		return err
	default:
		fmt.Printf("  %s writes %d.\n", who, balance+amount)
	}
	return nil
}

func (b bank) transact(ctx context.Context, token dsync.Token, fn func(*sql.Tx) error) error {
	if b.fenced {
		return b.fence.Do(ctx, "account", token, fn)
	}
	tx, err := b.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// stopSelf returns once the process has been stopped and continued.
func stopSelf() error {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	if err := syscall.Kill(os.Getpid(), syscall.SIGSTOP); err != nil {
		return err
	}
	<-continued
	return nil
}
