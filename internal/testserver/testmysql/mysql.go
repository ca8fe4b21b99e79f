// Package testmysql runs MariaDB or MySQL servers for tests.
package testmysql

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/dsync-go/dsync/internal/testserver"
)

var (
	mysqlServer    = testserver.Program{Name: "mariadbd", Debian: "mariadb-server", Env: "DSYNC_MYSQLD"}
	mariadbInstall = testserver.Program{Name: "mariadb-install-db", Debian: "mariadb-server", Env: "DSYNC_MARIADB_INSTALL_DB"}
)

func init() {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it reports each connection that a test breaks
}

// Start starts a MariaDB server. Extra arguments come last on its command line.
// DSYNC_MYSQLD names an executable to run in its place, such as MySQL's mysqld.
func Start(t testserver.T, extraArgs ...string) *testserver.Database {
	t.Helper()
	path, port, dir := mysqlServer.Find(t), testserver.FreePort(t), testserver.SharedDir(t)
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if version, _ := exec.Command(path, "--version").Output(); strings.Contains(string(version), "MariaDB") {
		common = append(common, "--innodb-log-file-size=16M")
		testserver.Initialize(t, dir, testserver.Unprivileged(mariadbInstall.Find(t), append(common, "--skip-test-db")...))
	} else {
		common = append(common, "--mysqlx=OFF", "--skip-log-bin")
		testserver.Initialize(t, dir, testserver.Unprivileged(path, append(common, "--initialize-insecure")...))
	}
	setup := filepath.Join(dir, "setup.sql")
	testserver.WriteShared(t, setup, `SET sql_log_bin = 0;
CREATE DATABASE IF NOT EXISTS dsync;
CREATE USER IF NOT EXISTS admin IDENTIFIED BY '`+testserver.SQLPassword+`';
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
`)
	args := append(append(common, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket="+filepath.Join(dir, "socket"),
		"--skip-name-resolve", "--max-connections=800", "--init-file="+setup), extraArgs...)

	addr := testserver.Loopback(port)
	d := testserver.NewDatabase(t, testserver.Spec{
		Addr: addr, URL: "mysql://admin:" + testserver.SQLPassword + "@" + addr + "/dsync", Dir: dir,
		Command: func() *exec.Cmd { return testserver.Unprivileged(path, args...) },
	}, "mysql", func(addr string) string { return "admin:" + testserver.SQLPassword + "@tcp(" + addr + ")/dsync" })
	d.Start()
	return d
}
