package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"

	"github.com/dsync-go/dsync"
)

func findCommand(name string) error {
	if _, err := exec.LookPath(name); err != nil {
		return cannotStart(err)
	}
	return nil
}

func cannotStart(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exit{exitNotFound, err}
	}
	return exit{exitCannotRun, err}
}

// supervise has hold get a lease on key, and runs argv for as long as it lasts.
func (a *app) supervise(ctx context.Context, c *dsync.Client, key string, argv []string, hold func(work) error) error {
	if a.granted == 0 { // once, since after a loss the store may be down
		info, err := c.Describe(ctx)
		if err != nil {
			return err
		}
		if err := a.grace.check(a.ttl, info.TTL); err != nil {
			return err
		}
		a.granted = info.TTL
	}
	stopShowing := a.showQueue(ctx, c, key)
	defer stopShowing()

	var lost error
	err := hold(func(_ context.Context, l *dsync.Lease) error {
		stopShowing()
		if lost = l.Err(); lost != nil {
			return lost
		}
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.Env = append(os.Environ(), "DSYNC_KEY="+key, "DSYNC_TOKEN="+l.Token().String())
		child, err := a.signals.start(ctx, func() (*child, error) { return startChild(cmd) })
		if err != nil {
			return err
		}
		defer child.close()
		defer a.signals.forget()

		select {
		case <-child.exited:
		case <-l.Context().Done():
		}
		if lost = l.Err(); lost != nil {
			child.stop(a.grace.within(a.granted), a.granted/5) // after a fifth, the lock passes on whatever dsync does
			return lost
		}
		if child.code != 0 {
			return exit{code: child.code}
		}
		return nil
	})
	if lost != nil {
		return lost
	}
	return err
}
