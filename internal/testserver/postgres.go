package testserver

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver of DB
)

var pgbouncer = program{name: "pgbouncer", debian: "pgbouncer", env: "DSYNC_PGBOUNCER"}

// Postgres starts a PostgreSQL server. Extra arguments come last on its command
// line. DSYNC_POSTGRES names an executable to run in place of postgres.
func Postgres(t T, extraArgs ...string) *Database {
	t.Helper()
	server := program{name: "postgres", debian: "postgresql", env: "DSYNC_POSTGRES"}
	if installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(installed) > 0 { // Debian keeps it off the PATH
		server.name = installed[len(installed)-1]
	}
	path, port, dir := server.find(t), FreePort(t), sharedDir(t)
	secret := filepath.Join(dir, "password")
	writeShared(t, secret, SQLPassword)
	initialize(t, dir, unprivileged(filepath.Join(filepath.Dir(path), "initdb"),
		"-D", "data", "-U", "admin", "--pwfile", secret, "-A", "md5", "--no-sync", "--no-locale", "-E", "UTF8"))
	create := unprivileged(path, "--single", "-D", "data", "postgres")
	create.Stdin = strings.NewReader("CREATE DATABASE dsync\n")
	initialize(t, dir, create)

	args := append([]string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-N", "800"}, extraArgs...)
	d := newPostgres(t, dir, port, func() *exec.Cmd { return unprivileged(path, args...) })
	// Its children would outlive SIGKILL for long enough to block a restart.
	d.crash, d.forks = syscall.SIGQUIT, true
	return d.start()
}

// PgBouncer starts a pooler in front of d, in transaction mode with two server
// connections.
func PgBouncer(t T, d *Database) *Database {
	t.Helper()
	path, port, dir := pgbouncer.find(t), FreePort(t), sharedDir(t)
	_, target, _ := net.SplitHostPort(d.Addr)
	writeShared(t, filepath.Join(dir, "users"), fmt.Sprintf("%q %q\n", "admin", SQLPassword))
	writeShared(t, filepath.Join(dir, "pgbouncer.ini"), fmt.Sprintf(`[databases]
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
	pooler := newPostgres(t, dir, port, func() *exec.Cmd { return unprivileged(path, "pgbouncer.ini") })
	pooler.dsn = func(addr string) string { return postgresURL(addr) + "?default_query_exec_mode=cache_describe" }
	return pooler.start()
}

func newPostgres(t T, dir string, port int, command func() *exec.Cmd) *Database {
	addr := loopback(port)
	return &Database{Server: &Server{Addr: addr, URL: postgresURL(addr), t: t, dir: dir, command: command}, driver: "pgx", dsn: postgresURL}
}

func postgresURL(addr string) string {
	return "postgres://admin:" + SQLPassword + "@" + addr + "/dsync"
}
