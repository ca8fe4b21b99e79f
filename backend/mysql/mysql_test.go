package mysql_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/mysql"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestHeavyContendersInDifferentTimeZones(t *testing.T) {
	server := testmysql.Start(t, "--default-time-zone=+05:45")
	zones := []string{"", "?time_zone=%27-08:00%27", "?time_zone=%27%2B13:00%27"}
	storetest.Contenders(t, 100, func(i int) string { return server.URL + zones[i%len(zones)] })
	db := server.DB(t)
	storetest.SmallPool(t, db, mysql.New(db))
}

func TestTables(t *testing.T) {
	t.Parallel()
	server := testmysql.Start(t)
	storetest.SQLTables(t, server.URL, server.DB(t), 3000)
}

func TestWaitersShareOneQuery(t *testing.T) {
	t.Parallel()
	server := testmysql.Start(t)
	db, long := server.DB(t), dsync.WithTTL(time.Hour)
	holder, rival := storetest.Open(t, server.URL, long), storetest.Open(t, server.URL, long)
	var leases []*dsync.Lease
	var waiters []*storetest.Waiter
	for i := range 50 {
		leases = append(leases, storetest.Lock(t, holder, strconv.Itoa(i)))
		waiters = append(waiters, storetest.Line(t, strconv.Itoa(i), rival)...)
	}
	selects := func() (n int) {
		storetest.Check(t, db.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_select'").Scan(new(string), &n))
		return n
	}
	storetest.Keeps(t, leases[0], time.Second/2) // for the back-off
	before, began := selects(), time.Now()
	storetest.Keeps(t, leases[0], time.Second)
	if got := selects() - before; got < 1 || got > 2+int(time.Since(began)/(50*time.Millisecond)) {
		t.Errorf("50 waiters made %d queries in %v", got, time.Since(began))
	}
	storetest.PassEach(t, leases, waiters)
}

func TestUserWithOnlyDML(t *testing.T) {
	t.Parallel()
	certs := testserver.NewCerts(t)
	server := testmysql.Start(t)
	server.Exec("CREATE USER app IDENTIFIED BY '"+storetest.Secret+"'", "GRANT SELECT, INSERT, UPDATE, DELETE ON dsync.* TO app")
	url := fmt.Sprintf("MySQL://app:%s@%s/dsync/", storetest.Secret, server.Addr)
	storetest.Refused(t, url, "Schema")
	server.Exec(strings.Split(strings.TrimSuffix(mysql.Schema(), ";\n"), ";\n")...)
	l := storetest.Lock(t, storetest.Open(t, url), "k")
	storetest.PassDown(t, l, storetest.Line(t, "k", storetest.Open(t, url))...)

	storetest.Refused(t, strings.Replace(url, "app:", "admin:", 1), "password")
	storetest.Refused(t, strings.TrimSuffix(url, "dsync/"), "a database")
	storetest.Refused(t, url+"?cacert="+certs.CA, "cacert")
}

func TestFollowsAFailoverBehindOneName(t *testing.T) {
	t.Parallel()
	old, successor := testmysql.Start(t), testmysql.Start(t)
	for _, server := range []*testserver.Database{old, successor} { // read_only does not bind an administrator
		server.Exec("CREATE USER app IDENTIFIED BY '"+storetest.Secret+"'", "GRANT ALL ON dsync.* TO app")
	}
	storetest.FollowsAFailover(t, "mysql://app:"+storetest.Secret+"@"+old.Addr+"/dsync", old.Addr, successor.Addr, func() {
		old.Exec("SET GLOBAL read_only = 1")
	})
}
