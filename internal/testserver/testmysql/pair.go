package testmysql

import (
	"cmp"
	"database/sql"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/dsync-go/dsync/internal/testserver"
)

// StartPair starts a MariaDB primary and a semi-synchronous replica, with the settings
// that docs/stores/sql.md asks for. Extra arguments come last on the command line of each.
func StartPair(t testserver.T, extraArgs ...string) *testserver.Pair {
	t.Helper()
	// A server that starts as a semi-synchronous replica drops the transactions that
	// were still waiting when it crashed. So an old primary can follow the new one.
	start := func(id int) *testserver.Database {
		return Start(t, append([]string{
			fmt.Sprint("--server-id=", id), "--log-bin=binlog", "--relay-log=relay", "--sync-binlog=1", "--log-slave-updates", "--skip-slave-start",
			"--rpl-semi-sync-slave-enabled", "--init-rpl-role=SLAVE",
			"--rpl-semi-sync-master-timeout=4294967295", "--rpl-semi-sync-master-wait-point=AFTER_SYNC",
		}, extraArgs...)...)
	}
	const lead = "SET GLOBAL rpl_semi_sync_master_enabled = ON"
	primary, lastID := start(1), 2
	primary.Exec(lead)
	return testserver.NewPair(t, primary, testserver.Roles{
		Promote: func(replica *testserver.Database) {
			awaitApplied(t, replica)
			replica.Exec("STOP SLAVE", "RESET SLAVE ALL", lead)
		},
		Follow: func(addr string, replica *testserver.Database) *testserver.Database {
			if replica == nil {
				replica = start(lastID)
			} else {
				// Some of what it has dropped did reach the new primary. It would skip
				// those transactions if they came back with its own ID.
				lastID++
				replica.Start()
				replica.Exec(fmt.Sprint("SET GLOBAL server_id = ", lastID))
			}
			host, port, _ := net.SplitHostPort(addr)
			replica.Exec("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos", fmt.Sprintf(
				"CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'admin', MASTER_PASSWORD = '%s', MASTER_USE_GTID = slave_pos, MASTER_CONNECT_RETRY = 1",
				host, port, testserver.SQLPassword), "START SLAVE")
			return replica
		},
	})
}

// awaitApplied stops a replica from receiving, and returns once it has applied all that it has.
func awaitApplied(t testserver.T, replica *testserver.Database) {
	t.Helper()
	replica.Exec("STOP SLAVE IO_THREAD")
	db := replica.DB(t)
	defer db.Close()
	received, err := receivedPosition(db)
	var result int
	if err == nil {
		err = db.QueryRow("SELECT MASTER_GTID_WAIT(?, ?)", received, int(testserver.StartTimeout/time.Second)).Scan(&result)
	}
	if err != nil || result != 0 {
		t.Fatalf("testserver: the replica on %s has not applied %q: %v\n%s", replica.Addr, received, err, replica.Log())
	}
}

// receivedPosition returns the GTID of the last whole transaction in the relay log.
func receivedPosition(db *sql.DB) (position string, _ error) {
	rows, err := db.Query("SHOW SLAVE STATUS")
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil || !rows.Next() {
		return "", cmp.Or(err, rows.Err(), sql.ErrNoRows)
	}
	fields := slices.Repeat([]any{new(sql.NullString)}, len(columns))
	fields[slices.Index(columns, "Gtid_IO_Pos")] = &position
	err = rows.Scan(fields...)
	return position, err
}
