package testserver

import (
	"path/filepath"

	_ "modernc.org/sqlite" // the driver of DB
)

// SQLite returns a database in a new file, whose path is its Addr. It has no
// process, so only URL, DB and Exec apply.
func SQLite(t T) *Database {
	path := filepath.ToSlash(filepath.Join(t.TempDir(), "dsync.db"))
	d := &Database{
		Server: &Server{Addr: path, URL: "sqlite:///" + path, t: t},
		driver: "sqlite",
		dsn:    func(path string) string { return path + "?_pragma=busy_timeout(30000)" },
	}
	d.Exec("PRAGMA journal_mode = WAL")
	return d
}
