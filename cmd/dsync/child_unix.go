//go:build unix

package main

import (
	"errors"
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

// A child is a command in a process group of its own.
type child struct {
	process    *os.Process
	pid        int
	exited     chan struct{} // closed once code is set, and a terminated group has gone
	code       int
	terminated atomic.Bool // the group has been sent SIGTERM
	terminal   *terminal
	dismiss    func() // ends the watchdog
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
		err := cmd.Start()
		if err == nil {
			c.process, c.pid = cmd.Process, cmd.Process.Pid
		}
		if started <- err; err == nil {
			c.wait()
			// A shell dies of SIGTERM at once, while the work that it started winds down.
			for c.terminated.Load() && c.lives() {
				time.Sleep(5 * time.Millisecond)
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
		_ = cmd.Wait()
	}
}

// wait also sees the child stop, which exec.Cmd's does not.
func (c *child) wait() {
	for wantsTerminal := false; ; {
		flags := syscall.WUNTRACED
		if wantsTerminal = wantsTerminal && !c.terminal.giveTo(c.pid); wantsTerminal {
			flags |= syscall.WNOHANG // dsync is in the background, until a shell's fg
			time.Sleep(50 * time.Millisecond)
		}
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(c.pid, &status, flags, nil); {
		case pid == 0 || errors.Is(err, syscall.EINTR):
		case err != nil:
			c.code = exitCannotRun
			return
		case status.Exited():
			c.code = status.ExitStatus()
			return
		case status.Signaled():
			c.code = exitSignal + int(status.Signal())
			return
		case status.StopSignal() == syscall.SIGTSTP:
			c.signal(syscall.SIGCONT)
		case status.StopSignal() == syscall.SIGTTIN, status.StopSignal() == syscall.SIGTTOU:
			wantsTerminal = true
		}
	}
}

// lives reports whether the group still has a member, once its leader has been
// waited for.
func (c *child) lives() bool {
	_, _ = syscall.Wait4(-c.pid, nil, syscall.WNOHANG, nil) // a zombie would count
	return syscall.Kill(-c.pid, 0) == nil
}

func (c *child) signal(sig syscall.Signal) {
	if sig == syscall.SIGTERM {
		c.terminated.Store(true)
	}
	_ = syscall.Kill(-c.pid, sig) // fails if the group has gone
}

func (c *child) forward(sig syscall.Signal) {
	if sig != syscall.SIGTSTP { // caught only so that dsync goes on renewing
		c.signal(sig)
	}
}

// stop asks the whole group to end, and after grace makes it.
func (c *child) stop(grace time.Duration) {
	c.signal(syscall.SIGTERM)
	c.signal(syscall.SIGCONT)
	select {
	case <-c.exited:
		c.signal(syscall.SIGKILL) // the leader may have exited before the loss
		return
	case <-time.After(grace):
	}
	c.signal(syscall.SIGKILL)
	_ = c.process.Kill() // it may have left its group
	select {
	case <-c.exited:
	case <-time.After(3 * grace): // by now the lock passes on whatever dsync does
	}
}

func (c *child) close() {
	c.dismiss()
	c.terminal.close()
	signal.Reset(syscall.SIGTTIN, syscall.SIGTTOU)
}
