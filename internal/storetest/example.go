package storetest

import (
	"os"
	"path/filepath"
	"testing"
)

// Example runs an example that needs a server, with url in DATABASE_URL, and checks
// what it prints. The test must not be parallel.
func Example(t *testing.T, url string, example func(), want string) {
	t.Setenv("DATABASE_URL", url)
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	Check(t, err)
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	defer func() { os.Stdout = stdout }()
	example()
	got, err := os.ReadFile(out.Name())
	if Check(t, err); string(got) != want {
		t.Errorf("the example printed %q, want %q", got, want)
	}
}
