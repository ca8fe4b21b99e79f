package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"time"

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
	if err := a.checkGrace(ctx, c); err != nil {
		return err
	}
	stopShowing := a.showQueue(ctx, c, key)
	defer stopShowing()

	var ended error
	err := hold(func(_ context.Context, l *dsync.Lease) (err error) {
		stopShowing()
		ended, err = a.runChild(ctx, key, l, argv)
		return cmp.Or(ended, err)
	})
	return cmp.Or(ended, err)
}

// checkGrace compares the grace with the TTL that the store grants.
func (a *app) checkGrace(ctx context.Context, c *dsync.Client) error {
	if a.granted != 0 { // it asks once, since after a loss the store may be down
		return nil
	}
	info, err := c.Describe(ctx)
	if err != nil {
		return err
	}
	a.granted = info.TTL
	return a.grace.check(a.ttl, info.TTL)
}

// runChild runs argv for as long as l lasts, with env added to its environment. ended is
// the loss or the preemption. Without one, err says why the child did not exit with 0.
func (a *app) runChild(ctx context.Context, key string, l *dsync.Lease, argv []string, env ...string) (ended, err error) {
	lost := a.losses.watch(l)
	if ended = l.Err(); ended != nil {
		return ended, nil
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = slices.Concat(os.Environ(), env, []string{"DSYNC_KEY=" + key, "DSYNC_TOKEN=" + l.Token().String()})
	child, err := a.signals.start(ctx, func() (*child, error) { return startChild(cmd) })
	if err != nil {
		return nil, err
	}
	defer child.close()
	defer a.signals.forget()

	if ended = a.await(ctx, child, l, lost); ended == nil && child.code != 0 {
		return nil, exit{code: child.code}
	}
	return ended, nil
}

// await waits for the child, and stops it if l ends first. It returns the loss or the
// preemption, or nil if the child's exit code is the result.
func (a *app) await(ctx context.Context, child *child, l *dsync.Lease, lost <-chan error) error {
	select {
	case <-child.exited:
	case <-l.Context().Done():
	}
	ended := l.Err()
	if errors.Is(ended, dsync.ErrPreempted) {
		select {
		case <-child.exited: // by itself
			return nil
		default:
		}
		loss := a.stepDown(child, lost)
		switch {
		case loss != nil:
			ended = loss
		case ctx.Err() != nil: // the user has told dsync to end
			return nil
		default:
			return ended
		}
	}
	if ended != nil {
		child.stop(a.grace.after(ended, a.granted), a.granted/5) // after a fifth, the lock passes on whatever dsync does
	}
	return ended
}

// stepDown stops the child of a leader that is preempted, and returns nil once its whole
// group has gone. The lease is still renewed, so the child can have more time than the
// grace. If the lease is lost meanwhile, stepDown returns that error at once.
func (a *app) stepDown(child *child, lost <-chan error) error {
	child.terminate()
	for timeout := time.After(a.stopTimeout); ; {
		select {
		case <-child.exited:
			child.stop(0, 0) // kills the rest, if the child exited just before SIGTERM
			return nil
		case <-timeout:
			say("the command is still running after --stop-timeout " + brief(a.stopTimeout) + "; killing it")
			child.kill()
		case loss := <-lost:
			return loss
		}
	}
}
