//go:build unix

package main_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func TestRunsNeverOverlapAndTokensRise(t *testing.T) {
	onEachStore(t, func(s shell) {
		var runs []*process
		for range 10 {
			runs = append(runs, s.start("run", "k", "--", "sh", "-c", `echo $DSYNC_TOKEN >>log; sleep 0.03; echo $DSYNC_KEY >>log`))
		}
		for _, p := range runs {
			p.exits(0, "")
		}
		lines, last := strings.Fields(s.read("log")), int64(0)
		for i := 0; i < 20; i += 2 {
			token, _ := strconv.ParseInt(lines[i], 10, 64)
			if token <= last || lines[i+1] != "k" {
				s.Fatalf("the log is %q", lines)
			}
			last = token
		}
	})
}

// stubborn is a child and a grandchild that note SIGTERM and carry on.
const stubborn = `trap 'echo child >>termed' TERM
sh -c "trap 'echo grandchild >>termed' TERM; echo \$PPID,\$\$ >pids; echo ready; while :; do sleep 0.05; done" 2>/dev/null &
while :; do sleep 0.05; done 2>/dev/null`

// survivors prints those of stubborn's processes that are more than zombies.
const survivors = `ps -o stat= -p $(cat pids) | grep -v Z; echo checked`

func TestCutLinkKillsTheGroupBeforeTheSuccessorStarts(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"default grace": nil, "longest grace": {"--grace", "400ms"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, link := testredis.Start(t), faultproxy.New()
			defer link.Close()
			s := shell{t, server.URL, t.TempDir()}
			args := append([]string{"--store", "redis://" + link.Route(server.Addr), "--ttl", "4s", "run", "k"}, flags...)
			first := s.start(append(args, "--", "sh", "-c", stubborn)...).prints("ready")
			second := s.start("run", "k", "--", "sh", "-c", survivors)
			s.queued(2)
			link.Drop()
			if got := second.exits(0, "").stdout.String(); got != "checked\n" || len(strings.Fields(s.read("termed"))) != 2 {
				t.Errorf("the successor saw %q; SIGTERM reached %q", got, s.read("termed"))
			}
			first.exits(76, "lost")
		})
	}
}

func TestLockedFileKillsTheGroupBeforeTheSuccessorStarts(t *testing.T) {
	t.Parallel()
	file := testsqlite.New(t)
	s := shell{t, file.URL, t.TempDir()}
	first := s.start("--ttl", "4s", "run", "k", "--", "sh", "-c", stubborn).prints("ready")
	second := s.start("run", "k", "--", "sh", "-c", survivors)
	s.queued(2)
	tx, err := file.DB(t).Begin()
	storetest.Check(t, err)
	_, err = tx.Exec("UPDATE dsync_format SET version = version")
	storetest.Check(t, err)
	storetest.Eventually(t, "SIGTERM", func() bool { return s.read("termed") != "" })
	storetest.Check(t, tx.Rollback())
	if got := second.exits(0, "").stdout.String(); got != "checked\n" {
		t.Errorf("the successor saw %q", got)
	}
	first.exits(76, "lost")
}

func TestTerminalStopSignalsDoNotStopRenewal(t *testing.T) {
	s := shell{t, testredis.Start(t).URL, t.TempDir()}
	p := &process{Cmd: s.command("run", "k", "--", "sh", "-c", "echo ready; exec sleep 100"), t: t}
	p.Stdout, p.SysProcAttr = &p.stdout, &syscall.SysProcAttr{Setpgid: true} // an orphaned group would be spared
	var err error
	p.exited, err = testserver.Spawn(p.Cmd)
	storetest.Check(t, err)
	p.prints("ready").signal(syscall.SIGTSTP).signal(syscall.SIGTTIN).signal(syscall.SIGTTOU)
	s.queued(1)
	p.signal(syscall.SIGTERM).exits(143, "")
}

func TestGroupDiesWithDsync(t *testing.T) {
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.start("run", "k", "--", "sh", "-c", stubborn).prints("ready").signal(os.Kill)
	storetest.Eventually(t, "the group to die", func() bool {
		cmd := exec.Command("sh", "-c", survivors)
		cmd.Dir = s.dir
		out, _ := cmd.Output()
		return string(out) == "checked\n"
	})
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		s.touch("notes")
		if got := s.start("run", "k", "--", "echo", "$HOME;", "--wait").exits(0, "").stdout.String(); got != "$HOME; --wait\n" {
			s.Errorf("echo printed %q", got)
		}
		s.start("run", "k", "--", "sh", "-c", "exit 7").exits(7, "")
		s.start("run", "k", "--", "sh", "-c", "kill -9 $$").exits(137, "")
		s.start("run", "k", "--", "./notes").exits(126, "permission denied")
		s.start("run", "k", "--", "no-such-program").exits(127, "not found")
		s.start("--store", fmt.Sprintf("redis://:%s@127.0.0.1:%d", storetest.Secret, testserver.FreePort(s)), "ls").exits(69, "unavailable")
		for complaint, args := range map[string][]string{
			"usage":           {"run", "k", "true"},
			"unknown command": {"redis://:" + storetest.Secret + "@host", "ls"},
			"unknown flag":    {"ls", "--jsno"},
			"positive":        {"run", "--size", "0", "k", "--", "true"},
			"shared":          {"run", "--shared", "--size", "2", "k", "--", "true"},
			"scheme":          {"--store", "", "ls"},
			"TTL":             {"--ttl", "1ms", "ls"},
			"bytes":           {"run", "", "--", "true"},
			"token":           {"evict", "k", "latest"},
		} {
			s.start(args...).exits(64, complaint)
		}

		holder := s.holding("--ttl", "2s", "run", "k")
		s.start("run", "--no-wait", "k", "--", "true").exits(75, "busy")
		s.start("run", "--wait", "300ms", "k", "--", "true").exits(75, "busy")
		waiter := s.start("run", "k", "--", "true")
		s.queued(2)
		waiter.signal(syscall.SIGTERM).exits(143, "")
		token := s.claims("k")[0].Token
		s.start("evict", "k", token).exits(0, "")
		holder.exits(76, "lost")
		s.start("evict", "k", token).exits(1, "no claim")
	})
}

func TestModes(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		for _, mode := range []string{"--shared", "--size=2"} {
			a, b := s.holding("run", mode, "k"), s.holding("run", mode, "k")
			s.start("run", "--no-wait", "--size=2", "k", "--", "true").exits(75, "busy")
			a.signal(syscall.SIGTERM).exits(143, "")
			b.signal(syscall.SIGUSR1).exits(128+int(syscall.SIGUSR1), "")
		}
		for _, code := range []int{3, 0, 0} {
			s.start("run", "--every", "87600h", "k", "--", "sh", "-c", fmt.Sprint("echo ran >>log; exit ", code)).exits(code, "")
		}
		if got := s.read("log"); got != "ran\nran\n" {
			s.Errorf("a failure and two more runs left %q", got)
		}
	})
}

func TestElectOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	p := shell{t, server.URL, t.TempDir()}.holding("--ttl", "1s", "elect", "k", "alpha")
	server.Kill()
	storetest.Eventually(t, "the loss", func() bool { return p.stderr.String() != "" })
	select {
	case <-p.exited:
		t.Fatalf("it gave up: %s", p.stderr.String())
	case <-time.After(3 * time.Second): // longer than a call that does not wait would
	}
	server.Start()
	p.prints("ready\nready\n").signal(syscall.SIGTERM).exits(143, "campaigning again")
}

func TestElect(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		s.start("leader", "k").exits(1, "no leader")
		watcher := s.start("leader", "-w", "k").prints("\n")
		a := s.holding("--ttl", "2s", "elect", "k", "alpha")
		b := s.start("elect", "k", "beta", "--", "sh", "-c", "until [ -e quit ]; do sleep 0.02; done; exit 5")
		s.queued(2)
		s.start("leader", "k").exits(0, "").prints("alpha\n")
		watcher.prints("alpha\n")

		s.start("evict", "k", s.claims("k")[0].Token).exits(0, "")
		watcher.prints("beta\n")
		s.touch("quit")
		b.exits(5, "")
		a.prints("ready\nready\n").signal(syscall.SIGTERM).exits(143, "campaigning again")
		watcher.signal(syscall.SIGTERM).exits(143, "")
	})
}

func TestURLInTheWrongPlaceShowsNoPassword(t *testing.T) {
	s := shell{t, "nosuch://", t.TempDir()}
	for _, url := range []string{
		"redis://me@corp:" + storetest.Secret + "@127.0.0.1:1",
		`redis://me:a "b" ` + storetest.Secret + "@127.0.0.1:1",
		"postgres://127.0.0.1:1/db?password=a&" + storetest.Secret,
		"redis://me:" + strings.Repeat(storetest.Secret, 20) + "@127.0.0.1:1",
	} {
		s.start(url).exits(64, "unknown command")
		s.start("--namespace", url, "ls").exits(64, "namespace")
		s.script("DSYNC_NAMESPACE='"+url+"' dsync ls").exits(64, "namespace")
	}
}

func TestRunNamesTheHoldersWhenItGivesUp(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		var named []string
		for i := range 4 {
			c := storetest.Open(s.T, s.url, dsync.WithOwner(fmt.Sprint("web\x1b[2J", i)))
			l, err := dsync.NewSemaphore(c, "k", 4).Acquire(s.Context(), 1)
			storetest.Check(s.T, err)
			s.Cleanup(func() { _ = l.Release() })
			named = append(named, fmt.Sprintf(`"web\x1b[2J%d" (token %d)`, i, l.Token()))
		}
		for _, flags := range []string{"--no-wait", "--wait 50ms", "--no-wait --shared", "--no-wait --every 1h", "--no-wait --rate 1/s"} {
			s.script("dsync run "+flags+" k -- true").exits(75, `busy: key "k": held by `+strings.Join(named[:3], ", ")+" and 1 more\n")
		}
	})
}
