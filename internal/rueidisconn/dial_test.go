package rueidisconn

import (
	"strings"
	"testing"

	"github.com/dsync-go/dsync/internal/backendkit"
)

// FuzzOptions checks that no password, however it is typed, shows in an error.
func FuzzOptions(f *testing.F) {
	f.Add("", "", "host:6379/0?protocol=2")
	f.Add("12/", "?", "host")
	f.Add("1?db=", "", "host")
	f.Fuzz(func(t *testing.T, before, after, rest string) {
		const secret = "hunter2"
		url := "redis://user:" + before + secret + after + "@" + rest
		if strings.Count(url, secret) > 1 || strings.Contains(url, "cert") || strings.Contains(url, "key") { // those name files
			t.Skip()
		}
		u, err := backendkit.ParseURL(url, "6379")
		if err == nil {
			_, err = Options(u, u.Host)
		}
		if err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("%q gives %v", url, err)
		}
	})
}
