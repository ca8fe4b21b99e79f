//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var (
	endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	otherSignals  = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGTSTP}
)

// A child is a command in a process group of its own.
type child struct {
	pid      int
	exited   chan struct{} // closed once code is set
	code     int
	terminal *terminal
	dismiss  func() // ends the watchdog
}

func startChild(cmd *exec.Cmd) (*child, error) {
	c := &child{exited: make(chan struct{}), terminal: openTerminal()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	c.terminal.offer(cmd.SysProcAttr)
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Linux takes the forking thread for the parent
		err := cmd.Start()
		if err == nil {
			c.pid = cmd.Process.Pid
		}
		if started <- err; err == nil {
			c.wait()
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
	defer close(c.exited)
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

// signal reports whether the group still has a member.
func (c *child) signal(sig syscall.Signal) bool {
	return !errors.Is(syscall.Kill(-c.pid, sig), syscall.ESRCH)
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
	for end := time.Now().Add(grace); c.signal(0) && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
	c.signal(syscall.SIGKILL)
	select {
	case <-c.exited:
	default:
		_ = syscall.Kill(c.pid, syscall.SIGKILL) // it may have left its group
		<-c.exited
	}
}

func (c *child) close() {
	c.dismiss()
	c.terminal.close()
}
