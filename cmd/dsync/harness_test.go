//go:build unix

// These tests drive the built binary as a user would, on real stores.
package main_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "dsync-cmd")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only a temporary folder
	binary = filepath.Join(dir, "dsync")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) { // as under nohup; dsync would inherit that, and the tests send it both
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	m.Run()
}

// A shell is where a user types: a store and a working folder.
type shell struct {
	*testing.T
	url, dir string
}

func onEachStore(t *testing.T, test func(shell)) {
	t.Run("sqlite", func(t *testing.T) { test(shell{t, testsqlite.New(t).URL, t.TempDir()}) })
	t.Run("redis", func(t *testing.T) { test(shell{t, testredis.Start(t).URL, t.TempDir()}) })
}

// An output can be read while it is written.
type output struct {
	mu   sync.Mutex // guards text
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr output
	exited         <-chan struct{}
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), binary, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "DSYNC_URL="+s.url, "DSYNC_NAMESPACE=", "XDG_STATE_HOME="+s.dir)
	return cmd
}

func (s shell) start(args ...string) *process {
	return s.spawn(s.command(args...), &syscall.SysProcAttr{Setsid: true})
}

// script starts a shell that has dsync on its path.
func (s shell) script(text string) *process {
	cmd := s.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", text}
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	return s.spawn(cmd, &syscall.SysProcAttr{Setsid: true})
}

func (s shell) spawn(cmd *exec.Cmd, attr *syscall.SysProcAttr) *process {
	p := &process{Cmd: cmd, t: s.T}
	p.Stdout, p.Stderr, p.SysProcAttr = &p.stdout, &p.stderr, attr
	p.WaitDelay = 10 * time.Second // a process that wrongly survives dsync must not hang the test
	var err error
	p.exited, err = testserver.Spawn(p.Cmd)
	storetest.Check(s.T, err)
	s.Cleanup(func() { <-p.exited })
	return p
}

// holding starts a run whose command has said "ready", and sleeps.
func (s shell) holding(args ...string) *process {
	return s.start(append(args, "--", "sh", "-c", "echo ready; exec sleep 100")...).prints("ready")
}

func (p *process) prints(text string) *process {
	p.t.Helper()
	storetest.Eventually(p.t, fmt.Sprintf("%q to print %q", p.Args[1:], text), func() bool { return strings.Contains(p.stdout.String(), text) })
	return p
}

// exits checks the code, and that stderr is one line with complaint, or empty.
func (p *process) exits(code int, complaint string) *process {
	p.t.Helper()
	storetest.Receive(p.t, "dsync to exit", p.exited)
	said := p.stderr.String()
	if p.ProcessState.ExitCode() != code || !strings.Contains(said, complaint) || strings.Contains(said, storetest.Secret) ||
		strings.Count(said, "\n") != min(len(complaint), 1) {
		p.t.Errorf("%q: %v, and it said %q; want code %d and %q", p.Args[1:], p.ProcessState, said, code, complaint)
	}
	return p
}

func (p *process) signal(sig os.Signal) *process {
	storetest.Check(p.t, p.Process.Signal(sig))
	return p
}

func (s shell) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

func (s shell) touch(name string) {
	storetest.Check(s.T, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
}

// A claim is an element of what --json prints.
type claim struct {
	Key, State, Owner, Token string
	Expires                  time.Time
	ExpiresIn                *float64 `json:"expires_in_seconds"`
}

func (s shell) claims(key string) (claims []claim) {
	s.Helper()
	storetest.Check(s.T, json.Unmarshal([]byte(s.start("inspect", "--json", key).exits(0, "").stdout.String()), &claims))
	return claims
}

// shows checks what has been printed against a regular expression, and returns its groups.
func (p *process) shows(pattern string) []string {
	p.t.Helper()
	groups := regexp.MustCompile(pattern).FindStringSubmatch(p.stdout.String())
	if groups == nil {
		p.t.Fatalf("%q printed\n%s\nwhich does not match %s", p.Args[1:], p.stdout.String(), pattern)
	}
	return groups[1:]
}

// queued waits until the key "k" has n claims.
func (s shell) queued(n int) {
	s.Helper()
	storetest.Eventually(s.T, "the queue to fill", func() bool {
		out, _ := s.command("inspect", "k").Output()
		return bytes.Count(out, []byte("\n")) == n+1
	})
}
