package docs_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A block is a fenced block of code on a page.
type block struct {
	page     string
	line     int    // of the first line of code
	language string // in lower case; empty if the fence names none
	code     string
}

// openingFence matches the margin, the fence and the language. The margin is there
// when the block is in a list or a quotation.
var openingFence = regexp.MustCompile("^((?:[ \t>]|[-*+] |\\d+[.)] )*)(`{3,}|~{3,})[ \t]*(\\w*)[^`]*$")

// blocks returns the fenced blocks of a page. One that is not closed ends with the page.
func blocks(page, text string) (found []block) {
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		match := openingFence.FindStringSubmatch(lines[i])
		if match == nil {
			continue
		}
		margin, fence := match[1], match[2]
		b := block{page: page, line: i + 2, language: strings.ToLower(match[3])}
		for i++; i < len(lines); i++ {
			indent := len(lines[i]) - len(strings.TrimLeft(lines[i], " \t>"))
			line := lines[i][min(indent, len(margin)):]
			if bare := strings.TrimSpace(line); strings.HasPrefix(bare, fence) && strings.Trim(bare, fence) == "" {
				break
			}
			b.code += line + "\n"
		}
		found = append(found, b)
	}
	return found
}

var looksLikeGo = regexp.MustCompile(`(?m)\w := |\bdsync\.[A-Z]\w*\(|^func \w+\(|^package \w+$`)

// isGo also accepts a block of Go whose fence names no language.
func (b block) isGo() bool {
	return b.language == "go" || b.language == "golang" || b.language == "" && looksLikeGo.MatchString(b.code)
}

func TestEveryKindOfFenceIsFound(t *testing.T) {
	for text, line := range map[string]int{
		"```go\nf()\n```":                      2,
		"```golang\nf()\n```":                  2,
		"``` Go title=main.go\nf()\n```":       2,
		"~~~go\nf()\n~~~":                      2,
		"````go\nf()\n````":                    2,
		"```go\nf()":                           2,
		"- ```go\n  f()\n  ```":                2,
		"1. Call:\n\n   ```go\n   f()\n   ```": 4,
		"> ```go\n> f()\n> ```":                2,
		"```sh\nls\n```\n```go\nf()\n```":      5,
		"```\nx := f()\n```":                   2,
	} {
		got := slices.DeleteFunc(blocks("page.md", text), func(b block) bool { return !b.isGo() })
		if len(got) != 1 || got[0].line != line || strings.TrimPrefix(got[0].code, "x := ") != "f()\n" {
			t.Errorf("%q: got %+v, want f() on line %d", text, got, line)
		}
	}
}
