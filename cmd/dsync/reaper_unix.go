//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
)

// A reaper waits for all of dsync's child processes, for as long as dsync runs.
// They include orphans, which come to dsync when it is a subreaper or PID 1. An
// orphan that nobody waits for stays a zombie, and looks alive to "kill -0".
type reaper struct {
	mu       sync.Mutex // guards the rest, and is held while a command starts
	pid      int        // of the command, or 0
	statuses chan syscall.WaitStatus
}

var children reaper

// startReaping starts the one goroutine that collects statuses.
func startReaping() {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGCHLD)
	go func() {
		for ; ; <-changed { // a shell that ran "exec dsync" may have left zombies already
			for children.reap() {
			}
		}
	}()
}

// start starts cmd. The caller must receive its statuses until one says that it
// has ended.
func (r *reaper) start(cmd *exec.Cmd) (<-chan syscall.WaitStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.pid, r.statuses = cmd.Process.Pid, make(chan syscall.WaitStatus)
	return r.statuses, nil
}

// reap collects the status of one process that has ended or stopped, and reports
// whether there was one.
func (r *reaper) reap() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil) // fails if there are no children
	if pid <= 0 {
		return false
	}
	if pid == r.pid {
		r.statuses <- status
		if status.Exited() || status.Signaled() {
			r.pid = 0 // an orphan may get the same number
		}
	}
	return true
}
