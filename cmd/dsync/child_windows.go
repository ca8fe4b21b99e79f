package main

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	otherSignals  []os.Signal
)

// startReaping has nothing to do: Windows has no zombies.
func startReaping() {}

// A child is a command in a job object, which ends with dsync if dsync dies.
type child struct {
	job    windows.Handle
	exited chan struct{} // closed once code is set
	code   int
}

func startChild(cmd *exec.Cmd) (*child, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, cannotStart(err)
	}
	c := &child{job: job, exited: make(chan struct{})}
	if err = c.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.close()
		return nil, cannotStart(err)
	}
	var joined error
	err = cmd.Process.WithHandle(func(process uintptr) { joined = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	if err = errors.Join(err, joined); err != nil && cmd.Process.Kill() == nil { // it may have finished already
		c.close()
		return nil, cannotStart(err)
	}
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // the code says it all
		c.code = cmd.ProcessState.ExitCode()
	}()
	return c, nil
}

func (c *child) limit(flags uint32) error {
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(c.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err
}

// forward has nothing to do: the console signals all its processes.
func (c *child) forward(syscall.Signal) {}

// terminate ends the job at once, since Windows has no way to ask.
func (c *child) terminate() { c.kill() }

func (c *child) kill() { _ = windows.TerminateJobObject(c.job, exitLost) }

// stop ends the job at once, and waits for the child.
func (c *child) stop(_, _ time.Duration) {
	c.kill()
	<-c.exited
}

// close lets what the command has left running run on.
func (c *child) close() {
	_ = c.limit(0)
	_ = windows.CloseHandle(c.job)
}
