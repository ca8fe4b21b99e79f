package docs_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// TestEveryTypeHasAnExample wants ExampleT or ExampleT_Method for each exported type T.
func TestEveryTypeHasAnExample(t *testing.T) {
	count := 0
	for _, pkg := range publicPackages(t) {
		for _, typ := range pkg.Types {
			count++
			if len(typ.Examples) == 0 && !slices.ContainsFunc(typ.Methods, func(m *doc.Func) bool { return len(m.Examples) > 0 }) {
				t.Errorf("%s: type %s has no example: add Example%[2]s", pkg.ImportPath, typ.Name)
			}
		}
	}
	if count == 0 {
		t.Fatal("found no exported types")
	}
	t.Logf("checked %d types", count)
}

// publicPackages returns the documentation of each package that users can import.
func publicPackages(t *testing.T) (packages []*doc.Package) {
	t.Helper()
	repo, fset := os.DirFS(root), token.NewFileSet()
	files := make(map[string][]*ast.File) // by directory
	check(t, fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && !isPublic(repo, name):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go"):
			file, err := parser.ParseFile(fset, path.Join(root, name), nil, parser.ParseComments)
			files[path.Dir(name)] = append(files[path.Dir(name)], file)
			return err
		}
		return nil
	}))
	for dir, files := range files {
		pkg, err := doc.NewFromFiles(fset, files, path.Join("github.com/dsync-go/dsync", dir))
		check(t, err)
		packages = append(packages, pkg)
	}
	slices.SortFunc(packages, func(a, b *doc.Package) int { return strings.Compare(a.ImportPath, b.ImportPath) })
	return packages
}

func isPublic(repo fs.FS, dir string) bool {
	_, err := fs.Stat(repo, path.Join(dir, "go.mod"))
	otherModule, name := err == nil, path.Base(dir)
	return !otherModule && !strings.HasPrefix(name, ".") && !slices.Contains([]string{"internal", "cmd", "examples", "testdata"}, name)
}
