// Package local names SQLite files, the examples' default stores.
package local

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Store returns the URL of a file that all of this user's examples share.
func Store() string {
	return URL(filepath.Join(os.TempDir(), fmt.Sprint("dsync-examples-", os.Getuid(), ".db")))
}

// URL returns the URL of the file at an absolute path.
func URL(path string) string {
	return (&url.URL{Scheme: "sqlite", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}
