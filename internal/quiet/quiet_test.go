package quiet_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

// A store can stop answering, answer again, and crash.
type store struct {
	url, addr          string
	stall, heal, crash func()
}

var stores = map[string]func(*testing.T) store{
	"redis":      func(t *testing.T) store { return behindLink(t, testredis.Start(t).Server) },
	"etcd":       func(t *testing.T) store { return behindLink(t, testetcd.Start(t)) },
	"zookeeper":  func(t *testing.T) store { return behindLink(t, testzookeeper.Start(t)) },
	"postgres":   func(t *testing.T) store { return behindLink(t, testpostgres.Start(t).Server) },
	"mysql":      func(t *testing.T) store { return behindLink(t, testmysql.Start(t).Server) },
	"sqlite":     sqlite,
	"kubernetes": kubernetes,
}

func behindLink(t *testing.T, s *testserver.Server) store {
	link := faultproxy.New()
	t.Cleanup(link.Close)
	addr := link.Route(s.Addr)
	return store{
		url:   strings.Replace(s.URL, s.Addr, addr, 1),
		addr:  addr,
		stall: link.Drop,
		heal:  func() { link.Cut(); link.Heal() },
		crash: s.Kill,
	}
}

// kubernetes has its server's address in a kubeconfig, and not in the URL.
func kubernetes(t *testing.T) store {
	c := testkubernetes.Start(t)
	s := behindLink(t, c.Server)
	s.url = c.URLThrough(s.addr)
	return s
}

// sqlite has no server, so its outage is another program that keeps the file locked.
func sqlite(t *testing.T) store {
	d := testsqlite.New(t)
	conn, err := d.DB(t).Conn(t.Context())
	storetest.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	run := func(statement string) func() {
		return func() {
			_, err := conn.ExecContext(t.Context(), statement)
			storetest.Check(t, err)
		}
	}
	return store{url: d.URL, stall: run("BEGIN IMMEDIATE"), heal: run("ROLLBACK"), crash: run("BEGIN IMMEDIATE")}
}

func TestOutagesWriteNothingToStandardError(t *testing.T) {
	// The stores mostly wait, so run them all at once, whatever -parallel says.
	var running sync.WaitGroup
	for name, start := range stores {
		running.Go(func() { t.Run(name, func(t *testing.T) { rideOutages(t, start(t)) }) })
	}
	running.Wait()
}

func rideOutages(t *testing.T, s store) {
	stdout, stderr := newOutput(t), newOutput(t)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{storeVariable + "=" + s.url, "GORACE=atexit_sleep_ms=0"}, stdout.file, stderr.file
	stdin, err := cmd.StdinPipe()
	storetest.Check(t, err)
	exited, err := testserver.Spawn(cmd)
	storetest.Check(t, err)
	defer func() {
		_ = cmd.Process.Kill() // it has exited, unless the test failed
		<-exited
		if text := stderr.read(); text != "" {
			t.Errorf("standard error has\n%s", text)
		}
	}()

	stdout.await(true)
	s.stall()
	stdout.await(false)
	s.heal()
	stdout.await(true)
	s.crash()
	stdout.await(false)
	stdin.Close()
	storetest.Receive(t, "the child to exit", exited)
	if !cmd.ProcessState.Success() {
		t.Errorf("the child ended with %v", cmd.ProcessState)
	}
}

// An output is a file that the child writes to.
type output struct {
	t    *testing.T
	file *os.File
}

func newOutput(t *testing.T) output {
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	storetest.Check(t, err)
	t.Cleanup(func() { file.Close() })
	return output{t, file}
}

func (o output) read() string {
	text, err := os.ReadFile(o.file.Name())
	storetest.Check(o.t, err)
	return string(text)
}

// await returns when both clients lead, or when both have logged the loss of every
// lease that they had.
func (o output) await(leading bool) {
	o.t.Helper()
	storetest.Eventually(o.t, "both clients to win or lose their leases", func() bool {
		leases := make(map[string]int)
		for line := range strings.Lines(o.read()) {
			var record struct{ Client, Msg, Key string }
			_ = json.Unmarshal([]byte(line), &record) // the last line may be unfinished
			if record.Msg == "leading" {
				leases[record.Client]++
			} else if record.Msg == "dsync: lease lost" && record.Key == record.Client {
				leases[record.Client]--
			}
		}
		return leases["zap"] > 0 == leading && leases["slog"] > 0 == leading
	})
}
