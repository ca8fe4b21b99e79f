// These tests hold the manual to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// root is the repository's top directory. The paths of pages are relative to it.
const root = ".."

// pages returns the text of each Markdown file at the root or below docs, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	repo := os.DirFS(root)
	paths, err := fs.Glob(repo, "*.md")
	check(t, err)
	check(t, fs.WalkDir(repo, "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			paths = append(paths, path)
		}
		return err
	}))
	texts := make(map[string]string)
	for _, path := range paths {
		text, err := fs.ReadFile(repo, path)
		check(t, err)
		texts[path] = string(text)
	}
	return texts
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		text = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(root, filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
