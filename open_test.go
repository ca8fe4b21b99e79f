package dsync_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
)

func TestOpenTakesURLsAsTyped(t *testing.T) {
	c, err := dsync.Open(t.Context(), "mem://typed")
	is(t, err, nil)
	defer c.Close()
	defer hold(t, dsync.NewMutex(c, "k").Acquire).Release() //nolint:errcheck // not under test
	for _, url := range []string{"MEM://typed", "mem://typed/", " mem://typed\r\n"} {
		other, err := dsync.Open(t.Context(), url)
		is(t, err, nil)
		_, err = dsync.NewMutex(other, "k").TryAcquire(t.Context())
		is(t, err, dsync.ErrBusy)
		is(t, other.Close(), nil)
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	for _, tc := range []struct {
		url  string
		opt  dsync.ClientOption
		want string
	}{
		{"", dsync.WithOwner("x"), "must start with a scheme"},
		{"user:secret@localhost:6379", dsync.WithOwner("x"), "must start with a scheme"},
		{"redis://user:secret@localhost", dsync.WithOwner("x"), "import its backend"},
		{"mem://", dsync.WithTTL(time.Second - 1), "TTL"},
		{"mem://", dsync.WithHandoff(-1), "hand-off"},
		{"mem://", dsync.WithNamespace(""), "namespace"},
		{"mem://", dsync.WithNamespace("a:b"), "namespace"},
		{"mem://", dsync.WithNamespace("a\n"), "namespace"},
		{"mem://", dsync.WithNamespace(strings.Repeat("n", 65)), "namespace"},
		{"mem://", dsync.WithOwner(strings.Repeat("o", 257)), "owner"},
	} {
		_, err := dsync.Open(t.Context(), tc.url, tc.opt)
		is(t, err, dsync.ErrInvalid)
		if text := err.Error(); !strings.Contains(text, tc.want) || strings.Contains(text, "secret") {
			t.Errorf("Open(%q): %v; want a mention of %q and no password", tc.url, err, tc.want)
		}
	}
}

func TestTokenIsTextInJSON(t *testing.T) {
	for token, text := range map[dsync.Token]string{0: `"0"`, 1<<62 + 1: `"4611686018427387905"`} {
		got, err := json.Marshal(token)
		is(t, err, nil)
		back := dsync.Token(7)
		is(t, json.Unmarshal(got, &back), nil)
		if string(got) != text || back != token {
			t.Errorf("%d became %s, then %d", token, got, back)
		}
	}
	for _, bad := range []string{"", "0", "-1", "1e3", "9223372036854775808"} {
		_, err := dsync.ParseToken(bad)
		is(t, err, dsync.ErrInvalid)
	}
}
