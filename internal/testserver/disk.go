package testserver

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

//go:embed testdata/stall.c
var stallSource string

var compiler = Program{Name: "gcc", Debian: "gcc", Env: "DSYNC_GCC"}

// A Disk can make one server's calls of fsync and fdatasync hang, while its other
// work goes on. It acts through the C library, so it has no effect on a server that
// is written in Go.
type Disk struct {
	t             T
	stall, caught string // the files that testdata/stall.c uses
}

// AttachDisk restarts s on a Disk. It skips the test except on Linux.
func (s *Server) AttachDisk() *Disk {
	s.t.Helper()
	if runtime.GOOS != "linux" {
		s.t.Skipf("testserver: disks cannot be stalled on %s", runtime.GOOS)
	}
	dir := SharedDir(s.t)
	d := &Disk{t: s.t, stall: filepath.Join(dir, "stall"), caught: filepath.Join(dir, "caught")}
	WriteShared(s.t, d.caught, "")
	library := filepath.Join(dir, "stall.so")
	build := exec.Command(compiler.Find(s.t), "-shared", "-fPIC", "-o", library,
		fmt.Sprintf("-DSTALL=%q", d.stall), fmt.Sprintf("-DCAUGHT=%q", d.caught), "-x", "c", "-")
	build.Stdin = strings.NewReader(stallSource)
	Initialize(s.t, dir, build)

	plain := s.spec.Command
	s.spec.Command = func() *exec.Cmd {
		cmd := plain()
		cmd.Env = append(cmd.Environ(), "LD_PRELOAD="+library)
		return cmd
	}
	s.Kill()
	s.Start()
	return d
}

// Stall makes each flush wait until Resume.
func (d *Disk) Stall() {
	d.t.Helper()
	WriteFile(d.t, d.stall, nil)
}

// Resume undoes Stall.
func (d *Disk) Resume() {
	d.t.Helper()
	if err := os.Remove(d.stall); err != nil {
		d.t.Fatalf("testserver: %v", err)
	}
}

// Caught returns how many flushes have had to wait.
func (d *Disk) Caught() int {
	d.t.Helper()
	marks, err := os.ReadFile(d.caught)
	if err != nil {
		d.t.Fatalf("testserver: %v", err)
	}
	return len(marks)
}
