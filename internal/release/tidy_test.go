package release_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/dsync-go/dsync/internal/release"
)

const module = "github.com/dsync-go/dsync"

// The import paths of each store's driver begin with these.
const (
	redisDriver     = "github.com/redis/rueidis"
	goRedisDriver   = "github.com/redis/go-redis/"
	etcdDriver      = "go.etcd.io/"
	zooKeeperDriver = "github.com/go-zookeeper/"
	postgresDriver  = "github.com/jackc/"
	mySQLDriver     = "github.com/go-sql-driver/"
	sqliteDriver    = "modernc.org/"
)

var drivers = []string{redisDriver, goRedisDriver, etcdDriver, zooKeeperDriver, postgresDriver, mySQLDriver, sqliteDriver}

// ownDriver names the one driver that each package may bring, if any.
var ownDriver = map[string]string{
	".":                        "",
	"backend":                  "",
	"backend/backendtest":      "",
	"backend/memory":           "",
	"backend/redis":            redisDriver,
	"backend/redlock":          redisDriver,
	"backend/goredis":          goRedisDriver,
	"fence/goredisfence":       goRedisDriver,
	"backend/etcd":             etcdDriver,
	"backend/zookeeper":        zooKeeperDriver,
	"backend/postgres":         postgresDriver,
	"backend/mysql":            mySQLDriver,
	"backend/sqlite":           sqliteDriver,
	"dsyncotel":                "",
	"dsynctest":                "",
	"fence":                    "",
	"fence/httpfence":          "",
	"fence/sqlfence":           "",
	"fence/redisfence":         redisDriver,
	"fence/pgxfence":           postgresDriver,
	"optimistic/pgxoptimistic": postgresDriver,
	"fence/etcdfence":          etcdDriver,
}

// For a program that imports a package, go mod tidy fetches what that package
// imports, directly or not, and also what the tests of all those packages import.
func TestTidyFetchesNoOtherStoresDriver(t *testing.T) {
	for pkg, own := range ownDriver {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			linked := slices.DeleteFunc(dependencies(t, path.Join(module, pkg)), func(dep string) bool { return !strings.HasPrefix(dep, module) })
			fetched := dependencies(t, append([]string{"-test"}, linked...)...)
			for _, driver := range drivers {
				got := slices.ContainsFunc(fetched, func(dep string) bool { return strings.HasPrefix(dep, driver) })
				if want := driver == own; got != want {
					t.Errorf("go mod tidy fetches %s...: %v, want %v. It loads the tests of %v", driver, got, want, linked)
				}
			}
		})
	}
}

// dependencies returns the import paths that go list -deps prints.
func dependencies(t *testing.T, args ...string) []string {
	t.Helper()
	return strings.Fields(string(release.Output(t, exec.Command("go", append([]string{"list", "-deps"}, args...)...))))
}
