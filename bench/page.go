package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// A page is a Markdown file with generated parts. One with no path discards what it is given.
type page struct{ path string }

// put replaces what the page has between <!-- NAME --> and <!-- end -->.
func (p page) put(name, text string) error {
	if p.path == "" {
		return nil
	}
	old, err := os.ReadFile(p.path)
	if err != nil {
		return err
	}
	mark := "<!-- " + name + " -->"
	part := regexp.MustCompile(`(?s)` + mark + `.*?<!-- end -->`)
	if !part.Match(old) {
		return fmt.Errorf("%s has no %s", p.path, mark)
	}
	return os.WriteFile(p.path, part.ReplaceAllLiteral(old, []byte(mark+"\n"+text+"<!-- end -->")), 0o600)
}

// putChart draws the chart in a PNG file beside the page.
func (p page) putChart(cells []cell) error {
	if p.path == "" {
		return nil
	}
	return draw(strings.TrimSuffix(p.path, ".md")+".png", cells)
}
