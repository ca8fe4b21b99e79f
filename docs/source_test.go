package docs_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"strings"
)

// parse turns a block into a file whose positions are those on the page. Statements
// become the body of a function that may return an error. whole reports whether the
// block was a file already.
func (b block) parse(fset *token.FileSet) (file *ast.File, whole bool, err error) {
	parts := b.split()
	source := b.at(0) + b.code
	whole = len(parts) > 0 && parts[0].first == token.PACKAGE
	switch {
	case whole:
	case areDeclarations(b.code):
		source = "package snippet\n" + source
	default:
		var top, body strings.Builder
		for _, p := range parts {
			// Variables and constants stay among the statements, which they may depend on.
			if p.first != token.VAR && p.first != token.CONST && areDeclarations(p.code) {
				top.WriteString(b.at(p.offset) + p.code)
			} else {
				body.WriteString(b.at(p.offset) + p.code)
			}
		}
		source = fmt.Sprintf("package snippet\n%s\nfunc _() (_ error) {\n%s\nreturn\n}", &top, &body)
	}
	file, err = parser.ParseFile(fset, "", source, parser.SkipObjectResolution)
	return file, whole, err
}

// at returns a line directive that gives the page's position for an offset in the code.
func (b block) at(offset int) string {
	before := b.code[:offset]
	return fmt.Sprintf("/*line %s:%d:%d*/", b.page, b.line+strings.Count(before, "\n"), offset-strings.LastIndex(before, "\n"))
}

func areDeclarations(code string) bool {
	_, err := parser.ParseFile(token.NewFileSet(), "", "package snippet\n"+code, parser.SkipObjectResolution)
	return err == nil
}

// A part is a piece of a block's code.
type part struct {
	first  token.Token
	offset int
	code   string
}

// split cuts the code after each semicolon, written or implied, that is outside all brackets.
func (b block) split() (parts []part) {
	file := token.NewFileSet().AddFile("", -1, len(b.code))
	var s scanner.Scanner
	s.Init(file, []byte(b.code), nil, 0)
	depth, between := 0, true
	for pos, tok, _ := s.Scan(); tok != token.EOF; pos, tok, _ = s.Scan() {
		if between {
			parts = append(parts, part{first: tok, offset: file.Offset(pos)})
		}
		switch tok {
		case token.LPAREN, token.LBRACK, token.LBRACE:
			depth++
		case token.RPAREN, token.RBRACK, token.RBRACE:
			depth--
		}
		between = tok == token.SEMICOLON && depth == 0
	}
	end := len(b.code)
	for i := len(parts) - 1; i >= 0; i-- {
		parts[i].code, end = b.code[parts[i].offset:end], parts[i].offset
	}
	return parts
}
