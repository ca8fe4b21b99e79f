package dsync_test

import (
	"os/exec"
	"regexp"
	"testing"
)

// TestImportsStayApart checks that a program links only the clients that it uses.
func TestImportsStayApart(t *testing.T) {
	const light = `github\.com/dsync-go/dsync|go\.uber\.org/(zap|multierr)`
	const goredis = `|github\.com/redis/go-redis|github\.com/cespare/xxhash|go\.uber\.org/atomic|golang\.org/x/sys`
	for pkg, allowed := range map[string]string{
		".":                    light,
		"./backend":            `github\.com/dsync-go/dsync/backend$`,
		"./backend/redis":      light + `|github\.com/redis/rueidis|golang\.org/x/sys`,
		"./fence/redisfence":   light + `|github\.com/redis/rueidis|golang\.org/x/sys`,
		"./backend/redlock":    light + `|github\.com/redis/rueidis|golang\.org/x/sys`,
		"./backend/goredis":    light + goredis,
		"./fence/goredisfence": light + goredis,
		"./fence/sqlfence":     light,
		"./fence/httpfence":    light,
		"./cron":               `github\.com/dsync-go/dsync/cron$|github\.com/netresearch/go-cron`,
		"./dsynchttp":          light,
		"./optimistic":         light,
	} {
		out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg).Output()
		if err != nil || len(out) == 0 {
			t.Fatalf("go list %s: %v", pkg, err)
		}
		for _, dep := range regexp.MustCompile(`\S+`).FindAllString(string(out), -1) {
			if !regexp.MustCompile("^(" + allowed + ")").MatchString(dep) {
				t.Errorf("%s imports %s", pkg, dep)
			}
		}
	}
}
