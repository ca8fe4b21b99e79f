// Package testpostgres runs PostgreSQL servers for tests and benchmarks.
package testpostgres

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver of DB

	"github.com/dsync-go/dsync/internal/testserver"
)

var pgbouncer = testserver.Program{Name: "pgbouncer", Debian: "pgbouncer", Env: "DSYNC_PGBOUNCER"}

// Start starts a PostgreSQL server. Extra arguments come last on its command
// line. DSYNC_POSTGRES names an executable to run in place of postgres.
func Start(t testserver.T, extraArgs ...string) *testserver.Database {
	t.Helper()
	path, dir := find(t), testserver.SharedDir(t)
	secret := filepath.Join(dir, "password")
	testserver.WriteShared(t, secret, testserver.SQLPassword)
	testserver.Initialize(t, dir, testserver.Unprivileged(filepath.Join(filepath.Dir(path), "initdb"),
		"-D", "data", "-U", "admin", "--pwfile", secret, "-A", "md5", "--no-sync", "--no-locale", "-E", "UTF8"))
	create := testserver.Unprivileged(path, "--single", "-D", "data", "postgres")
	create.Stdin = strings.NewReader("CREATE DATABASE dsync\n")
	testserver.Initialize(t, dir, create)
	return serve(t, dir, extraArgs...)
}

func find(t testserver.T) string {
	t.Helper()
	server := testserver.Program{Name: "postgres", Debian: "postgresql", Env: "DSYNC_POSTGRES"}
	if installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(installed) > 0 { // Debian keeps it off the PATH
		server.Name = installed[len(installed)-1]
	}
	return server.Find(t)
}

// serve starts a server on the folder "data" in dir.
func serve(t testserver.T, dir string, extraArgs ...string) *testserver.Database {
	t.Helper()
	path, port := find(t), testserver.FreePort(t)
	args := append([]string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-N", "800"}, extraArgs...)
	spec := newSpec(dir, port, path, args...)
	// Its children would outlive SIGKILL for long enough to block a restart.
	spec.Crash, spec.Forks = syscall.SIGQUIT, true
	d := testserver.NewDatabase(t, spec, "pgx", postgresURL)
	d.Start()
	return d
}

// StartPgBouncer starts a pooler in front of d, in transaction mode with two server
// connections.
func StartPgBouncer(t testserver.T, d *testserver.Database) *testserver.Database {
	t.Helper()
	path, port, dir := pgbouncer.Find(t), testserver.FreePort(t), testserver.SharedDir(t)
	_, target, _ := net.SplitHostPort(d.Addr)
	testserver.WriteShared(t, filepath.Join(dir, "users"), fmt.Sprintf("%q %q\n", "admin", testserver.SQLPassword))
	testserver.WriteShared(t, filepath.Join(dir, "pgbouncer.ini"), fmt.Sprintf(`[databases]
dsync = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
default_pool_size = 2
max_client_conn = 900
`, target, port))
	dsn := func(addr string) string { return postgresURL(addr) + "?default_query_exec_mode=cache_describe" }
	pooler := testserver.NewDatabase(t, newSpec(dir, port, path, "pgbouncer.ini"), "pgx", dsn)
	pooler.Start()
	return pooler
}

func newSpec(dir string, port int, path string, args ...string) testserver.Spec {
	addr := testserver.Loopback(port)
	return testserver.Spec{
		Addr: addr, URL: postgresURL(addr), Dir: dir,
		Command: func() *exec.Cmd { return testserver.Unprivileged(path, args...) },
	}
}

func postgresURL(addr string) string {
	return "postgres://admin:" + testserver.SQLPassword + "@" + addr + "/dsync"
}
