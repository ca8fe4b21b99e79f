package mysql_test

import (
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/mysql"
	"github.com/dsync-go/dsync/internal/sqlstore"
	"github.com/dsync-go/dsync/internal/sqlstore/pooltest"
	"github.com/dsync-go/dsync/internal/sqlstore/queuetest"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
)

func TestPool(t *testing.T) {
	t.Parallel()
	pooltest.Suite{
		Server: testmysql.Start(t), ConnectionID: "SELECT CONNECTION_ID()",
		New: func(db *sql.DB) backend.Backend { return mysql.New(db) },
	}.Run(t)
}

func TestLongQueues(t *testing.T) {
	t.Parallel()
	db := testmysql.Start(t).DB(t)
	queuetest.Run(t, db, mysql.New(db))
}

func TestUnsafeDeployments(t *testing.T) {
	t.Parallel()
	server := testmysql.Start(t, "--log-bin=binlog", "--server-id=1")
	db := server.DB(t)
	if storetest.Count(t, db, "SELECT VERSION() LIKE '%MariaDB%'") == 0 {
		t.Skip("MySQL has other defaults, and needs a plugin for semi-synchronous replication")
	}

	t.Run("a batch takes its numbers after all its locks", func(t *testing.T) {
		const n = 40
		pool := server.DB(t)
		pool.SetMaxOpenConns(2)
		s := pooltest.Session(t, mysql.New(pool), time.Minute)
		storetest.Check(t, s.Swap(t.Context(), "warm", "", "up", 0))
		// While a rival has the stripe of "k", it inserts a claim with the next number.
		rival, err := db.Begin()
		storetest.Check(t, err)
		defer rival.Rollback() //nolint:errcheck // does nothing after Commit
		stripe := sqlstore.Hash([]byte("a_batch_takes_its_numbers_after_all_its_locks/k")) % 256
		_, err = rival.Exec(fmt.Sprint("SELECT * FROM dsync_stripes WHERE stripe = ", stripe, " FOR UPDATE"))
		storetest.Check(t, err)
		var calls sync.WaitGroup
		var seq int64
		for i := range n {
			calls.Go(func() {
				key := strconv.Itoa(i)
				if i == n/2 {
					key = "k"
				}
				got, _, err := s.Enqueue(t.Context(), pooltest.Mutex(key, i+1))
				if err != nil {
					t.Error(err)
				} else if key == "k" {
					seq = got
				}
			})
		}
		storetest.Eventually(t, "the batch to wait for the stripe", func() bool {
			var waits int
			storetest.Check(t, db.QueryRow("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'").Scan(new(string), &waits))
			return waits > 0
		})
		result, err := rival.Exec(sqlstore.InsertInto + "VALUES ('other', 1, 1, 1, 1, '', '', 0, 0)")
		storetest.Check(t, err)
		storetest.Check(t, rival.Commit())
		calls.Wait()
		if earlier, _ := result.LastInsertId(); seq <= earlier {
			t.Errorf("claim %d committed after claim %d", seq, earlier)
		}
		var inserts int
		storetest.Check(t, db.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_insert'").Scan(new(string), &inserts))
		if inserts >= n {
			t.Errorf("%d claims took %d statements", n, inserts)
		}
		server.Exec("DELETE FROM dsync_claims", "DELETE FROM dsync_cells")
	})
	t.Run("unsafe settings are warned of", func(t *testing.T) {
		s := pooltest.Session(t, mysql.New(db), time.Minute)
		server.Exec("ALTER TABLE dsync_cells ENGINE = MyISAM", "SET GLOBAL rpl_semi_sync_master_enabled = ON")
		defer server.Exec("SET GLOBAL rpl_semi_sync_master_enabled = OFF", "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_COMMIT")
		for _, c := range []struct{ warning, remedy string }{
			{"sync_binlog", "SET GLOBAL sync_binlog = 1"},
			{"falls back", "SET GLOBAL rpl_semi_sync_master_timeout = 4294967295"},
			{"AFTER_COMMIT", "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC"},
			{"InnoDB", "SET STATEMENT sql_log_bin = 0 FOR ALTER TABLE dsync_cells ENGINE = InnoDB"},
		} {
			before := pooltest.Warns(t, s, c.warning)
			server.Exec(c.remedy)
			if after := pooltest.Warns(t, s, c.warning); !before || after {
				t.Errorf("before %q, warned is %t, and after it %t", c.remedy, before, after)
			}
		}
	})
	t.Run("nothing succeeds without the replica", func(t *testing.T) {
		defer server.Exec("SET GLOBAL rpl_semi_sync_master_enabled = OFF")
		pooltest.NeedsTheReplica(t, mysql.New(db), func() { server.Exec("SET GLOBAL rpl_semi_sync_master_enabled = ON") }, func(query string) {
			storetest.Eventually(t, "the commit to show", func() bool { return storetest.Count(t, db, query) > 0 })
		})
	})
}
