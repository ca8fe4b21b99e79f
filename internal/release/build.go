package release

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/dsync-go/dsync/internal/storetest"
)

// releasedCommit is the version that the present code must work beside.
const releasedCommit = "e8ae0d83abc0df45ccaaaf57b8a0144341954085"

// Build compiles the program in the folder main against the release, and returns the
// path of the executable. The files that match patterns are added to the release, at
// the same place in the repository. main and patterns are relative to the current
// folder, and module is the folder of the program's module in the repository.
func Build(t *testing.T, module, main string, patterns ...string) string {
	t.Helper()
	source, dir := releasedSource(t), t.TempDir()
	here := filepath.Join(source, git(t, "rev-parse", "--show-prefix"))

	// An overlay adds the program to the release's module without writing to
	// the cached folder, which other runs may be reading.
	added := make(map[string]string)
	for _, pattern := range patterns {
		files, err := filepath.Glob(pattern)
		storetest.Check(t, err)
		for _, file := range files {
			added[filepath.Join(here, file)], err = filepath.Abs(file)
			storetest.Check(t, err)
		}
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{added})
	storetest.Check(t, err)
	overlayPath, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "released.exe")
	storetest.Check(t, os.WriteFile(overlayPath, overlay, 0o600))

	build := exec.Command("go", "build", raceFlag(), "-buildvcs=false", "-ldflags=-w", "-overlay", overlayPath, "-o", program, filepath.Join(here, main))
	build.Dir = filepath.Join(source, module)
	build.Env = append(build.Environ(), "GOWORK=off")
	Output(t, build)
	return program
}

// raceFlag returns the flag -race as this test was built with it, so that the
// drivers are already in the build cache.
func raceFlag() string {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "-race=true"
	}
	return "-race=false"
}

// releasedSource returns a folder that holds the release's files. The folder is
// kept between runs, because Go's build cache goes by a package's path.
func releasedSource(t *testing.T) string {
	t.Helper()
	if err := exec.Command("git", "cat-file", "-e", releasedCommit+"^{commit}").Run(); err != nil {
		t.Fatalf("this test needs the released commit %s, and git cannot find it here (%v): use a full clone, or run git fetch --unshallow", releasedCommit, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	cache = filepath.Join(cache, "dsync-test")
	storetest.Check(t, os.MkdirAll(cache, 0o700))
	cache, err = filepath.EvalSymlinks(cache) // the overlay must name the paths that the go command sees
	storetest.Check(t, err)
	source := filepath.Join(cache, releasedCommit)
	if exists(source) {
		return source
	}

	archive := Output(t, exec.Command("git", "-C", git(t, "rev-parse", "--show-toplevel"), "archive", "--format=zip", releasedCommit))
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	storetest.Check(t, err)
	partial, err := os.MkdirTemp(cache, "partial")
	storetest.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(partial) })
	storetest.Check(t, os.CopyFS(partial, files))
	if err := os.Rename(partial, source); err != nil && !exists(source) { // another run may have been first
		t.Fatal(err)
	}
	return source
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Output runs cmd and returns what it prints. It ends the test if cmd fails.
func Output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}

func git(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(string(Output(t, exec.Command("git", args...))))
}
