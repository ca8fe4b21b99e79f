package docs_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// compile type-checks each snippet as a package of its own, and returns the errors of each.
func compile(t *testing.T, snippets []block) [][]error {
	t.Helper()
	fset := token.NewFileSet()
	errs := make([][]error, len(snippets))
	packages := make([][]*ast.File, len(snippets)) // the snippet, and then its preludes
	for i, b := range snippets {
		file, whole, err := b.parse(fset)
		switch {
		case err != nil:
			errs[i] = []error{err}
		case whole:
			packages[i] = []*ast.File{file}
		default:
			packages[i] = append([]*ast.File{file}, preludes(t, fset, b.page)...)
		}
	}

	deps := build(t, slices.Concat(packages...))
	imports := importer.ForCompiler(fset, "gc", deps.open)
	for i, files := range packages {
		if files == nil {
			continue
		}
		applyPreludes(files, deps)
		config := types.Config{Importer: imports, Error: func(err error) {
			e, _ := errors.AsType[types.Error](err)
			// A snippet need not use every import of its preludes.
			if !e.Soft || fset.Position(e.Pos).Filename == snippets[i].page {
				errs[i] = append(errs[i], err)
			}
		}}
		_, _ = config.Check("snippet", fset, files, nil) // config.Error has every error
	}
	return errs
}

// preludes returns the page's own prelude, if it has one, and then the common one.
func preludes(t *testing.T, fset *token.FileSet, page string) (files []*ast.File) {
	t.Helper()
	own := filepath.Join("testdata", "pages", strings.TrimSuffix(page, ".md")+".txt")
	for _, path := range []string{own, filepath.Join("testdata", "prelude.txt")} {
		file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
		if path == own && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		check(t, err)
		files = append(files, file)
	}
	return files
}

// applyPreludes gives each file the imports of the files after it. Where two files
// declare or import one name, the earlier file wins.
func applyPreludes(files []*ast.File, deps dependencies) {
	declared := make(map[string]bool)
	for i, file := range files {
		dropDeclared(file, declared)
		imported := make(map[string]bool)
		for _, spec := range file.Imports {
			imported[deps.name(spec)] = true
		}
		extra := &ast.GenDecl{Tok: token.IMPORT}
		for _, later := range files[i+1:] {
			for _, spec := range later.Imports {
				if name := deps.name(spec); !imported[name] && !declared[name] {
					imported[name] = true
					extra.Specs = append(extra.Specs, spec)
				}
			}
		}
		file.Decls = slices.Insert(file.Decls, 0, ast.Decl(extra))
	}
}

// dropDeclared removes from file the declarations of names that are in declared. It
// then adds the file's own names to declared.
func dropDeclared(file *ast.File, declared map[string]bool) {
	earlier := maps.Clone(declared)
	keep := func(name *ast.Ident) bool {
		declared[name.Name] = true
		return !earlier[name.Name]
	}
	var decls []ast.Decl
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil && !keep(decl.Name) {
				continue
			}
		case *ast.GenDecl:
			decl.Specs = slices.DeleteFunc(decl.Specs, func(spec ast.Spec) bool {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					return !keep(spec.Name)
				case *ast.ValueSpec:
					return !keep(spec.Names[0])
				}
				return false
			})
		}
		decls = append(decls, decl)
	}
	file.Decls = decls
}

// A dependency is what go list says about an imported package.
type dependency struct {
	ImportPath, Name, Export string
	Error                    struct{ Err string }
}

// dependencies are keyed by import path.
type dependencies map[string]dependency

// build compiles all that the files import. It works in the module in testdata, which
// has this checkout of dsync and the libraries that only the manual uses.
func build(t *testing.T, files []*ast.File) dependencies {
	t.Helper()
	paths := make(map[string]bool)
	for _, file := range files {
		for _, spec := range file.Imports {
			paths[importPath(spec)] = true
		}
	}
	args := []string{"-C", "testdata", "list", "-e", "-export", "-json=ImportPath,Name,Export,Error", "--"}
	cmd := exec.Command("go", slices.AppendSeq(args, maps.Keys(paths))...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list in docs/testdata: %v\n%s", err, &stderr)
	}
	deps := make(dependencies)
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var d dependency
		check(t, decoder.Decode(&d))
		deps[d.ImportPath] = d
	}
	return deps
}

// open returns the export data of a package.
func (deps dependencies) open(path string) (io.ReadCloser, error) {
	d := deps[path]
	if d.Export == "" {
		return nil, fmt.Errorf("see docs/testdata/imports.go: %s", d.Error.Err)
	}
	return os.Open(d.Export)
}

// name returns the name that an import declares.
func (deps dependencies) name(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	return deps[importPath(spec)].Name
}

func importPath(spec *ast.ImportSpec) string {
	path, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
	return path
}
