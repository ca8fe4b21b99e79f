package redlock

import (
	"strings"
	"testing"
)

func FuzzDecode(f *testing.F) {
	f.Add("17 c 3 oldv")
	f.Add("17 s -1 ")
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := decode(text); err == nil && (e.Limit < 1 || !strings.HasSuffix(text, e.Owner+e.Value)) {
			t.Errorf("%q reads as %+v", text, e)
		}
	})
}
