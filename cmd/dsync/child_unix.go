//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	otherSignals  = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGTSTP}
)

// lastSignal is the highest signal number on any Unix.
const lastSignal = 64

// A child is a command in a process group of its own.
type child struct {
	process   *os.Process
	pid       int
	exited    chan struct{} // closed once code is set, and a signalled group has gone
	code      int
	signalled atomic.Bool // the group has been sent a signal that can end it
	terminal  *terminal
	dismiss   func() // ends the watchdog
}

func startChild(cmd *exec.Cmd) (*child, error) {
	c := &child{exited: make(chan struct{}), terminal: openTerminal()}
	// A pager in dsync's own group would otherwise stop it, with the child running on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTIN, syscall.SIGTTOU)
	adoptOrphans()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	c.terminal.offer(cmd.SysProcAttr)
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Linux takes the forking thread for the parent
		statuses, err := children.start(cmd)
		if err == nil {
			c.process, c.pid = cmd.Process, cmd.Process.Pid
		}
		if started <- err; err == nil {
			c.code = c.wait(statuses)
			// A shell dies of a signal at once, while the work that it started winds down.
			// The code also shows a signal that dsync did not send, such as a terminal's.
			if c.signalled.Load() || c.code > exitSignal && c.code <= exitSignal+lastSignal {
				c.waitForGroup()
			}
			close(c.exited)
		}
	}()
	if err := <-started; err != nil {
		c.terminal.close()
		return nil, cannotStart(err)
	}
	c.dismiss = startWatchdog(c.pid)
	return c, nil
}

// startWatchdog starts a process that kills the group if dsync dies. It is a
// shell, and so a best effort.
func startWatchdog(group int) (dismiss func()) {
	cmd := exec.Command("/bin/sh", "-c", `read dismissed || kill -s KILL -- "-$0"`, strconv.Itoa(group))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return func() {}
	}
	return func() {
		_, _ = io.WriteString(pipe, "\n") // fails if it has been killed
		_ = cmd.Wait()                    // fails if the reaper was first
	}
}

// wait returns the child's exit code, and resumes the child whenever job control
// stops it.
func (c *child) wait(statuses <-chan syscall.WaitStatus) int {
	for wantsTerminal := false; ; {
		var retry <-chan time.Time
		if wantsTerminal = wantsTerminal && !c.terminal.giveTo(c.pid); wantsTerminal {
			retry = time.After(50 * time.Millisecond) // dsync is in the background, until a shell's fg
		}
		select {
		case <-retry:
		case status := <-statuses:
			switch {
			case status.Exited():
				return status.ExitStatus()
			case status.Signaled():
				return exitSignal + int(status.Signal())
			case status.StopSignal() == syscall.SIGTSTP:
				c.signal(syscall.SIGCONT)
			case status.StopSignal() == syscall.SIGTTIN, status.StopSignal() == syscall.SIGTTOU:
				wantsTerminal = true
			}
		}
	}
}

// waitForGroup returns when the group has no member left. If that takes long, it
// says why dsync has not exited.
func (c *child) waitForGroup() {
	defer time.AfterFunc(3*time.Second, func() {
		say(fmt.Sprintf("the command has ended, but the lock is held until the rest of its process group has; to end that, run: kill -s KILL -- -%d", c.pid))
	}).Stop()
	for resume := time.Tick(time.Second); !errors.Is(syscall.Kill(-c.pid, 0), syscall.ESRCH); {
		select {
		case <-resume:
			c.signal(syscall.SIGCONT) // after a Ctrl-Z, the group would never end
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (c *child) signal(sig syscall.Signal) {
	if sig != syscall.SIGCONT && sig != syscall.SIGWINCH {
		c.signalled.Store(true)
	}
	_ = syscall.Kill(-c.pid, sig) // fails if the group has gone
}

func (c *child) forward(sig syscall.Signal) {
	if sig != syscall.SIGTSTP { // caught only so that dsync goes on renewing
		c.signal(sig)
	}
}

// terminate asks the whole group to end.
func (c *child) terminate() {
	c.signal(syscall.SIGTERM)
	c.signal(syscall.SIGCONT)
}

func (c *child) kill() {
	c.signal(syscall.SIGKILL)
	_ = c.process.Kill() // it may have left its group
}

// stop asks the whole group to end, and after grace makes it. It then waits for
// the group to go, for at most patience.
func (c *child) stop(grace, patience time.Duration) {
	c.terminate()
	select {
	case <-c.exited:
		c.signal(syscall.SIGKILL) // the leader may have exited before the loss
		return
	case <-time.After(grace):
	}
	c.kill()
	select {
	case <-c.exited:
	case <-time.After(patience):
	}
}

func (c *child) close() {
	c.dismiss()
	c.terminal.close()
	signal.Reset(syscall.SIGTTIN, syscall.SIGTTOU)
}
