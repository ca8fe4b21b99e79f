//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is dsync's controlling terminal, or nil. Only one process group at a
// time may read it, and the child has its own.
type terminal struct {
	*os.File
	lent bool
}

func openTerminal() *terminal {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return nil
	}
	return &terminal{File: tty}
}

func (t *terminal) ours() bool {
	foreground, err := unix.IoctlGetInt(int(t.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground == own
}

// offer has the child start in the foreground, unless a pipe suggests that another
// program, such as a pager, has more use for it. It then gets it on asking.
func (t *terminal) offer(attr *syscall.SysProcAttr) {
	if t != nil && t.ours() && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		attr.Foreground, attr.Ctty, t.lent = true, int(t.Fd()), true
	}
}

// giveTo moves a group that has stopped for want of the terminal to the
// foreground, and reports whether it could.
func (t *terminal) giveTo(group int) bool {
	if t == nil || !t.ours() || unix.IoctlSetPointerInt(int(t.Fd()), unix.TIOCSPGRP, group) != nil {
		return false
	}
	t.lent = true
	return syscall.Kill(-group, syscall.SIGCONT) == nil
}

// close takes the terminal back.
func (t *terminal) close() {
	if t == nil {
		return
	}
	defer t.Close()
	if own, err := unix.Getpgid(0); t.lent && err == nil {
		signal.Ignore(syscall.SIGTTOU)                                // which asking from the background would bring
		_ = unix.IoctlSetPointerInt(int(t.Fd()), unix.TIOCSPGRP, own) // fails if it has hung up
	}
}

// enableEscapes reports whether f is a terminal, which acts on escape sequences.
func enableEscapes(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
