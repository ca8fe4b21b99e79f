package sqlite_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync/backend/sqlite"
	"github.com/dsync-go/dsync/internal/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newFile(t *testing.T) (url string, db *sql.DB) {
	path := filepath.ToSlash(filepath.Join(t.TempDir(), "my locks.db"))
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(100)")
	storetest.Check(t, err)
	t.Cleanup(func() { db.Close() })
	return "sqlite://" + path, db
}

func TestContenders(t *testing.T) {
	url, db := newFile(t)
	storetest.Contenders(t, 100, func(int) string { return url })
	storetest.SmallPool(t, db, sqlite.New(db))
}

func TestTables(t *testing.T) {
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
