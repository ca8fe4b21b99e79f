package main_test

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func TestCronNeedsNoZoneFiles(t *testing.T) {
	t.Parallel()
	// These mounts hide the places where Go looks, from this process only.
	const hide = `for d in /usr/share/zoneinfo /usr/share/lib/zoneinfo /usr/lib/locale/TZ /etc/zoneinfo; do [ ! -d $d ] || mount -t tmpfs none $d || exit; done; `
	attr := asInit()
	attr.Unshareflags = syscall.CLONE_NEWNS
	probe := exec.Command("sh", "-c", hide)
	probe.SysProcAttr = attr
	if err := probe.Run(); err != nil {
		t.Skip("this machine allows no mount namespace: ", err)
	}
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	cmd := s.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", hide + `exec "$0" cron --tz Asia/Kathmandu '30 2 * * *' k -- true`, binary}
	cmd.Env = append(cmd.Env, "ZONEINFO=", "GOROOT="+s.dir)
	s.spawn(cmd, attr).says("T02:30:00+05:45")
}
