//go:build unix

package main_test

import (
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// A procedure is one section of the runbook in docs/operating.md.
type procedure struct {
	shell
	text     string
	commands []string // those that have not been run
}

// step starts the next command, with variables of the form NAME=value.
func (p *procedure) step(variables ...string) *process {
	p.Helper()
	if len(p.commands) == 0 {
		p.Fatal("the runbook has no command left")
	}
	command := p.commands[0]
	p.commands = p.commands[1:]
	return p.run(command, variables...)
}

func (p *procedure) run(command string, variables ...string) *process {
	if strings.HasPrefix(command, "dsync ") {
		command = "exec " + command // so that signals reach it
	}
	return p.script(strings.Join(append(variables, command), "\n"))
}

// quoted returns text, after checking that the section tells its reader of it.
func (p *procedure) quoted(text string) string {
	p.Helper()
	if !strings.Contains(p.text, "`"+text+"`") {
		p.Errorf("the runbook does not mention %q", text)
	}
	return text
}

// TestRunbook stages each section's fault on Redis, and runs all of its commands.
func TestRunbook(t *testing.T) {
	t.Parallel()
	stagings := map[string]func(*procedure, *testredis.Server){
		"Nothing moves":          stageStuckHolder,
		"A holder is dead":       stageDeadHolder,
		"Leases keep being lost": stageLostLeases,
		"A tenant is locked out": stagePausedTenant,
	}
	page, err := os.ReadFile("../../docs/operating.md")
	storetest.Check(t, err)
	_, runbook, _ := strings.Cut(string(page), "\n## Runbook\n")
	runbook, _, _ = strings.Cut(runbook, "\n## ")
	sections := strings.Split(runbook, "\n### ")[1:]
	if len(sections) != len(stagings) {
		t.Errorf("the runbook has %d sections, and %d are staged", len(sections), len(stagings))
	}
	for _, section := range sections {
		title, text, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			if stagings[title] == nil {
				t.Fatal("nothing stages this section")
			}
			server := testredis.Start(t)
			p := &procedure{shell: shell{t, server.URL, t.TempDir()}, text: text}
			for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(text, -1) {
				p.commands = append(p.commands, strings.Split(block[1], "\n")...)
			}
			if stagings[title](p, server); len(p.commands) > 0 {
				t.Errorf("these were not run: %q", p.commands)
			}
		})
	}
}

// blocked starts a holder of the key "deploy", and a waiter that prints "granted".
func (p *procedure) blocked(ttl string) (holder, waiter *process) {
	holder = p.holding("--ttl", ttl, "run", "deploy")
	waiter = p.start("run", "deploy", "--", "sh", "-c", "echo granted; exec sleep 100")
	storetest.Eventually(p.T, "the waiter to queue", func() bool { return len(p.claims("deploy")) == 2 })
	return holder, waiter
}

func stageStuckHolder(p *procedure, server *testredis.Server) {
	holder, waiter := p.blocked("1m")
	check := p.commands[0]
	p.step().exits(0, "").prints("taken and released")
	seen := p.step().exits(0, "more callers may wait").shows(p.quoted("EXPIRES-IN") + `.*\ndeploy +held +\S+ +\S+:(\d+) +\d+ +\S+ +(\S+) *\ndeploy +waiting`)
	if left, _ := time.ParseDuration(seen[1]); left <= 30*time.Second || seen[0] != strconv.Itoa(holder.Process.Pid) {
		p.Fatalf("the live holder %d is shown as %s, and expires in %s", holder.Process.Pid, seen[0], seen[1])
	}
	p.step("PID="+seen[0]).exits(0, "")
	waiter.prints("granted")
	p.step().exits(0, "").shows(`^KEY.*\ndeploy +held .*:` + strconv.Itoa(waiter.Process.Pid) + ` .*\n$`)

	server.Kill()
	p.run(check).exits(69, "unavailable")
}

func stageDeadHolder(p *procedure, _ *testredis.Server) {
	holder, waiter := p.blocked("1m")
	holder.signal(os.Kill).exits(-1, "")
	watcher := p.step().prints("\n\nKEY")
	watcher.signal(syscall.SIGTERM).exits(143, "more callers may wait")
	const held = `deploy +held +\S+ +\S+ +(\d+) +\S+ +(\S+)`
	seen := watcher.shows(`(?s)` + p.quoted("TOKEN") + `.*?` + held + `.*` + held)
	first, _ := time.ParseDuration(seen[1])
	if last, _ := time.ParseDuration(seen[3]); last <= 0 || last >= first {
		p.Errorf("the expiry went from %s to %s", seen[1], seen[3])
	}
	p.step("TOKEN="+seen[0]).exits(0, "")
	waiter.prints("granted")
}

func stageLostLeases(p *procedure, server *testredis.Server) {
	const ttl = "TTL=2s"
	server.Command("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	p.step(ttl).exits(0, "").shows(`(?s)Round trip +\d.*2s granted.*` + p.quoted("Unsafe") + ` .*noeviction`)

	probe := p.commands[0]
	held := func(key string) {
		storetest.Eventually(p.T, "a claim on "+key, func() bool { return len(p.claims(key)) == 1 })
	}
	short, long := p.step(ttl), p.step()
	held("probe/short")
	held("probe/long")
	server.Pause()
	short.exits(76, p.quoted("it could not be renewed in time"))
	server.Resume()
	held("probe/long")
	long.signal(syscall.SIGTERM).exits(143, "")

	server.Command("FLUSHALL")
	forgotten := p.run(probe, ttl)
	held("probe/short")
	server.Command("FLUSHALL")
	forgotten.exits(76, p.quoted("its claim was evicted, or the store forgot it"))
}

func stagePausedTenant(p *procedure, _ *testredis.Server) {
	tenant := dsync.NewLimiter(storetest.Open(p.T, p.url), "api/acme", dsync.Rate{N: 100, Per: time.Hour, Burst: 10})
	status := p.commands[0]
	next := func(shown *process) time.Duration {
		d, err := time.ParseDuration(shown.exits(0, "").shows(p.quoted("REMAINING") + ` +` + p.quoted("NEXT-IN") + `.*\napi/acme +\S+ +10 +0 +(\S+)`)[0])
		storetest.Check(p.T, err)
		return d
	}
	storetest.Check(p.T, tenant.WaitN(p.Context(), 10))
	if d := next(p.step()); d <= 0 || d > 36*time.Second {
		p.Errorf("with the rate used up, the next call is in %v", d)
	}
	storetest.Check(p.T, tenant.Pause(p.Context(), 24*time.Hour))
	if err := tenant.TryWait(p.Context()); !errors.Is(err, dsync.ErrBusy) || !strings.Contains(err.Error(), p.quoted("rate exceeded")) {
		p.Fatalf("the paused tenant got %v", err)
	}
	admitted := make(chan error, 1)
	go func() { admitted <- tenant.Wait(p.Context()) }()
	if d := next(p.run(status)); d < 24*time.Hour {
		p.Errorf("in a pause, the next call is in %v", d)
	}
	p.step().exits(0, "")
	storetest.Check(p.T, storetest.Receive(p.T, "the waiter to be admitted", admitted))
}
