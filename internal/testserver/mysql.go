package testserver

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

var (
	mysqlServer    = program{name: "mariadbd", debian: "mariadb-server", env: "DSYNC_MYSQLD"}
	mariadbInstall = program{name: "mariadb-install-db", debian: "mariadb-server", env: "DSYNC_MARIADB_INSTALL_DB"}
)

func init() {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it reports each connection that a test breaks
}

// MySQL starts a MariaDB server. Extra arguments come last on its command line.
// DSYNC_MYSQLD names an executable to run in its place, such as MySQL's mysqld.
func MySQL(t T, extraArgs ...string) *Database {
	t.Helper()
	path, port, dir := mysqlServer.find(t), FreePort(t), sharedDir(t)
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if version, _ := exec.Command(path, "--version").Output(); strings.Contains(string(version), "MariaDB") {
		common = append(common, "--innodb-log-file-size=16M")
		initialize(t, dir, unprivileged(mariadbInstall.find(t), append(common, "--skip-test-db")...))
	} else {
		common = append(common, "--mysqlx=OFF", "--skip-log-bin")
		initialize(t, dir, unprivileged(path, append(common, "--initialize-insecure")...))
	}
	setup := filepath.Join(dir, "setup.sql")
	writeShared(t, setup, `CREATE DATABASE IF NOT EXISTS dsync;
CREATE USER IF NOT EXISTS admin IDENTIFIED BY '`+SQLPassword+`';
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
`)
	args := append(append(common, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket="+filepath.Join(dir, "socket"),
		"--skip-name-resolve", "--max-connections=800", "--init-file="+setup), extraArgs...)

	addr := loopback(port)
	d := &Database{
		Server: &Server{
			Addr: addr, URL: "mysql://admin:" + SQLPassword + "@" + addr + "/dsync", t: t, dir: dir,
			command: func() *exec.Cmd { return unprivileged(path, args...) },
		},
		driver: "mysql",
		dsn:    func(addr string) string { return "admin:" + SQLPassword + "@tcp(" + addr + ")/dsync" },
	}
	return d.start()
}
