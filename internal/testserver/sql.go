package testserver

import (
	"context"
	"database/sql"
	"os"
	"os/exec"
	"time"
)

// SQLPassword is the password of the user "admin" of every database server.
const SQLPassword = "admin-password"

// A Database is a SQL server with an empty database, "dsync", and a user,
// "admin", who may do anything.
type Database struct {
	*Server
	driver string
	dsn    func(addr string) string
}

// DB returns a new pool of connections, closed by t's Cleanup.
func (d *Database) DB(t T) *sql.DB { return d.DBAt(t, d.Addr) }

// DBAt is like DB, for a proxy of the server at addr.
func (d *Database) DBAt(t T, addr string) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.driver, d.dsn(addr))
	if err != nil {
		t.Fatalf("testserver: %v", err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// Exec runs statements as admin.
func (d *Database) Exec(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		if err := d.exec(statement); err != nil {
			d.t.Fatalf("testserver: %s: %v", statement, err)
		}
	}
}

func (d *Database) exec(statement string) error {
	db, err := sql.Open(d.driver, d.dsn(d.Addr))
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}

func (d *Database) start() *Database {
	d.t.Helper()
	d.probe = func() error { return d.exec("SELECT 1") }
	d.Start()
	return d
}

// sharedDir returns a temporary folder for a command made by unprivileged, to
// which the parents of t's own are closed.
func sharedDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "dsync-db-")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = disown(dir)
	}
	if err != nil {
		t.Fatalf("testserver: %v", err)
	}
	return dir
}

// initialize runs the command that makes a server's data folder.
func initialize(t T, dir string, cmd *exec.Cmd) {
	t.Helper()
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("testserver: %s: %v\n%s", cmd, err, out)
	}
}

func writeShared(t T, path, content string) {
	t.Helper()
	writeFile(t, path, []byte(content))
	if err := disown(path); err != nil {
		t.Fatalf("testserver: %v", err)
	}
}

// Source returns the arguments of [sql.Open] that DB uses.
func (d *Database) Source() (driver, dsn string) { return d.driver, d.dsn(d.Addr) }
