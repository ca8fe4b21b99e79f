//go:build unix

// Fencing shows why a lock is not enough. A holder reads a balance and is
// stopped with SIGSTOP for longer than its TTL. Its successor makes a deposit.
// Then the first wakes up and writes what it had worked out.
//
//	go run ./examples/fencing
//
// The story is told twice: without a fence a deposit is lost, and with one the
// stale write is refused.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// The paused holder is this program run again, with the file in holderEnv.
const holderEnv = "FENCING_FILE"

func main() {
	log.SetFlags(0)
	run := tellBoth
	if os.Getenv(holderEnv) != "" {
		run = holdAndStop
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx)
	if cancel(); err != nil {
		log.Fatal(err)
	}
}

func tellBoth(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "fencing")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only a temporary folder

	fmt.Println("Without a fence:")
	if balance, err := tell(ctx, filepath.Join(dir, "open.db"), false); err != nil || balance != 101 {
		return errors.Join(err, errors.New("expected a lost deposit"))
	}
	fmt.Println("  The balance is 101: B's deposit is lost, and nobody got an error.\n\nWith a fence:")
	if balance, err := tell(ctx, filepath.Join(dir, "fenced.db"), true); err != nil || balance != 110 {
		return errors.Join(err, errors.New("expected the stale write to be refused"))
	}
	fmt.Println("  The balance is 110: B's deposit stands, and A knows to try again.")
	return nil
}

// tell plays B's part, and returns the final balance.
func tell(ctx context.Context, file string, fenced bool) (balance int, err error) {
	b, err := openBank(ctx, file, fenced)
	if err != nil {
		return 0, err
	}
	defer b.close()
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	a := exec.Command(self, strconv.FormatBool(fenced))
	a.Env, a.Stdout, a.Stderr = append(os.Environ(), holderEnv+"="+file), os.Stdout, os.Stderr
	if err := a.Start(); err != nil {
		return 0, err
	}
	defer a.Process.Kill() //nolint:errcheck // it has ended, unless there was an error

	var status syscall.WaitStatus
	if _, err := syscall.Wait4(a.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || status.Exited() {
		return 0, errors.Join(err, errors.New("the first holder did not stop"))
	}
	if err := b.deposit(ctx, "B", 10, func() error { return nil }); err != nil {
		return 0, err
	}
	if err := errors.Join(a.Process.Signal(syscall.SIGCONT), a.Wait()); err != nil {
		return 0, err
	}
	err = b.db.QueryRowContext(ctx, "SELECT balance FROM account").Scan(&balance)
	return balance, err
}

// holdAndStop plays A's part.
func holdAndStop(ctx context.Context) error {
	b, err := openBank(ctx, os.Getenv(holderEnv), os.Args[1] == "true")
	if err != nil {
		return err
	}
	defer b.close()
	return b.deposit(ctx, "A", 1, func() error {
		fmt.Println("  A is stopped, and its lease runs out.")
		defer fmt.Println("  A wakes up.")
		return stopSelf()
	})
}
