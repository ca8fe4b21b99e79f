// Package local names the examples' default store.
package local

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dsync-go/dsync/backend/sqlite"
)

// Store returns the URL of a file that all of this user's examples share.
func Store() string {
	return sqlite.URL(filepath.Join(os.TempDir(), fmt.Sprint("dsync-examples-", os.Getuid(), ".db")))
}
