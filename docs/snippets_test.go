package docs_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// TestSnippetsCompile type-checks each block of Go by itself. A block with a package
// clause must be complete. Any other may hold imports, declarations and statements,
// and may use the names in testdata/prelude.txt.
func TestSnippetsCompile(t *testing.T) {
	var snippets []block
	texts := pages(t)
	for _, page := range slices.Sorted(maps.Keys(texts)) {
		for _, b := range blocks(page, texts[page]) {
			if b.isGo() {
				snippets = append(snippets, b)
			}
		}
	}
	if len(snippets) == 0 {
		t.Fatal("found no snippets")
	}
	for _, err := range slices.Concat(compile(t, snippets)...) {
		t.Error(err)
	}
	t.Logf("checked %d snippets on %d pages", len(snippets), len(texts))
}

func TestSnippetErrorsNameTheirLine(t *testing.T) {
	cases := []struct{ name, code, want string }{
		{"statements", "mu := dsync.NewMutex(client, `k`)\nreturn mu.Do(ctx, work)", ""},
		{"bare return", "if ctx.Err() != nil {\nreturn\n}", ""},
		{"declarations", "var n int\nfunc next() int { return n + 1 }", ""},
		{"mixture", "import `strings`\ns := name(`a`)\ntype name string\nfunc (n name) up() string { return strings.ToUpper(string(n)) }\nfunc() { s.up() }()", ""},
		{"own declaration wins", "func ship() {}\nship()", ""},
		{"own import wins", "import `github.com/dsync-go/dsync/backend/redis`\n_ = redis.New(redisClient)\n_ = rdb.Close()", ""},
		{"whole file", "// A program.\npackage main\nfunc main() {}", ""},
		{"whole file has no prelude", "package main\nfunc main() { _ = ctx }", "page.md:11:"},
		{"missing method", "_ = 1\nclient.Lock()", "page.md:11:"},
		{"wrong argument", "func f() {\n\ndsync.NewMutex(client, 42)\n}", "page.md:12:"},
		{"unknown name", "type a int\n\nmissing()", "page.md:12:"},
		{"unused variable", "\nerr := client.Close()", "page.md:11:"},
		{"unused import", "import `strings`\n_ = 1", "page.md:10:"},
		{"missing package", "import _ `github.com/dsync-go/dsync/missing`", "page.md:10:"},
		{"syntax", "_ = 1\n_ = )", "page.md:11:"},
	}
	var snippets []block
	for _, c := range cases {
		snippets = append(snippets, block{page: "page.md", line: 10, code: c.code + "\n"})
	}
	for i, errs := range compile(t, snippets) {
		c := cases[i]
		if c.want == "" && len(errs) > 0 || c.want != "" && (len(errs) == 0 || !strings.HasPrefix(errs[0].Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.name, errs, c.want)
		}
	}
}
