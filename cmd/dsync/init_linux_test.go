package main_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

// asInit makes a process PID 1, as a container does.
func asInit() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}

func TestOrphansAreReapedByPID1(t *testing.T) {
	t.Parallel()
	probe := exec.Command("true")
	probe.SysProcAttr = asInit()
	if err := probe.Run(); err != nil {
		t.Skip("this machine allows no PID namespace: ", err)
	}
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.spawn(s.command("run", "k", "--", "sh", "-c", orphans+"; echo parent $PPID; exec sleep 100"), asInit()).
		prints("parent 1\n").signal(syscall.SIGTERM).exits(143, "")
}
