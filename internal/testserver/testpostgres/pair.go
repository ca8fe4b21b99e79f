package testpostgres

import (
	"os"
	"path/filepath"

	"github.com/dsync-go/dsync/internal/testserver"
)

// StartPair starts a primary and a synchronous standby. Extra arguments come last on
// the command line of each.
func StartPair(t testserver.T, extraArgs ...string) *testserver.Pair {
	t.Helper()
	args := append([]string{"-c", "synchronous_standby_names=*", "-c", "wal_retrieve_retry_interval=100ms", "-c", "wal_keep_size=128MB"}, extraArgs...)
	return testserver.NewPair(t, Start(t, args...), testserver.Roles{
		Promote: func(standby *testserver.Database) { standby.Exec("SELECT pg_promote()") },
		Follow: func(addr string, old *testserver.Database) *testserver.Database {
			if old != nil { // it has commits that the new primary lacks
				_ = os.RemoveAll(filepath.Join(old.Dir(), "data")) // only to save room
			}
			dir := testserver.SharedDir(t)
			backup := testserver.Unprivileged(filepath.Join(filepath.Dir(find(t)), "pg_basebackup"),
				"-D", "data", "-d", postgresURL(addr), "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
			testserver.Initialize(t, dir, backup)
			return serve(t, dir, args...)
		},
	})
}
