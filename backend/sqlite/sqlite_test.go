package sqlite_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	modernc "modernc.org/sqlite"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/sqlite"
	"github.com/dsync-go/dsync/internal/sqlstore/pooltest"
	"github.com/dsync-go/dsync/internal/sqlstore/queuetest"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newFile(t *testing.T) (url string, db *sql.DB) {
	path := filepath.ToSlash(filepath.Join(t.TempDir(), "my locks.db"))
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(100)")
	storetest.Check(t, err)
	t.Cleanup(func() { db.Close() })
	return "sqlite://" + path, db
}

func TestHeavyContenders(t *testing.T) {
	url, db := newFile(t)
	storetest.Contenders(t, 100, func(int) string { return url })
	storetest.SmallPool(t, db, sqlite.New(db))
}

func TestLongQueues(t *testing.T) {
	t.Parallel()
	_, db := newFile(t)
	queuetest.Run(t, db, sqlite.New(db))
}

func init() {
	modernc.MustRegisterScalarFunction("slow_disk", 0, func(*modernc.FunctionContext, []driver.Value) (driver.Value, error) {
		time.Sleep(200 * time.Millisecond)
		return int64(0), nil
	})
}

func TestBusyWriterDoesNotKeepOthersOut(t *testing.T) {
	t.Parallel()
	url, db := newFile(t)
	hog, other := dsync.NewMutex(storetest.Open(t, url), "hog"), dsync.NewMutex(storetest.Open(t, url), "other")
	for event, row := range map[string]string{"INSERT": "NEW", "DELETE": "OLD"} {
		_, err := db.Exec("CREATE TRIGGER slow_" + event + " AFTER " + event + " ON dsync_claims WHEN " + row +
			".queue = CAST('dsync/hog' AS BLOB) BEGIN SELECT slow_disk(); END")
		storetest.Check(t, err)
	}
	nothing := func(context.Context, *dsync.Lease) error { return nil }
	busy, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var rounds atomic.Int64
	running.Go(func() {
		for hog.Do(busy, nothing) == nil {
			rounds.Add(1)
		}
	})
	for range 8 {
		seen := rounds.Load()
		storetest.Eventually(t, "the hog to have the file again", func() bool { return rounds.Load() > seen })
		l, err := other.TryAcquire(t.Context())
		storetest.Check(t, err)
		storetest.Check(t, l.Release())
	}
}

func TestApplicationCannotStarveLeases(t *testing.T) {
	t.Parallel()
	pooltest.Suite{Server: testsqlite.New(t), New: func(db *sql.DB) backend.Backend { return sqlite.New(db) }}.Starved(t)
}

func TestTables(t *testing.T) {
	t.Parallel()
	url, db := newFile(t)
	storetest.SQLTables(t, url, db, 300)
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	storetest.Check(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("These are notes, and long enough to be read as a header."), 0o600))
	storetest.Refused(t, "sqlite://locks.db", "three slashes")
	storetest.Refused(t, "sqlite://", "three slashes")
	storetest.Refused(t, "sqlite://"+dir+"/missing/locks.db", "folder")
	storetest.Refused(t, "sqlite://"+dir+"/notes.txt", "not a database")
	storetest.Open(t, "SQLite://"+dir+"/locks.db/\n")
}
