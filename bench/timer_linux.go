package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A fineTimer sleeps with an error of microseconds. On Linux, time.Sleep can be a millisecond late.
type fineTimer struct {
	*os.File
	fd int
}

func newFineTimer() (fineTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return fineTimer{}, err
	}
	return fineTimer{os.NewFile(uintptr(fd), "timer"), fd}, nil
}

func (t fineTimer) sleep(d time.Duration) {
	if d <= 0 {
		return // a zero would turn the timer off
	}
	must(unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil))
	var expirations [8]byte
	must(errOf(t.Read(expirations[:])))
}
