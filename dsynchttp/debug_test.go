package dsynchttp_test

import (
	"encoding/json"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/dsynchttp"
	"github.com/dsync-go/dsync/dsynctest"
)

func debug(t *testing.T, c *dsync.Client, query string, want ...string) string {
	t.Helper()
	synctest.Wait()
	w := httptest.NewRecorder()
	dsynchttp.Debug(c).ServeHTTP(w, httptest.NewRequest("GET", "/debug/dsync"+query, nil))
	body := w.Body.String()
	for _, part := range want {
		if !strings.Contains(strings.Join(strings.Fields(w.Header().Get("Content-Type")+" "+body), " "), part) {
			t.Errorf("%q lacks %q:\n%.2000s", query, part, body)
		}
	}
	return body
}

func TestDebugWorksDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := dsynctest.NewStore(t)
		c := store.Client()
		m := dsync.NewRWMutex(c, "stock/42", dsync.WithLabel("stock"))
		m.RLock()
		time.Sleep(time.Second)
		go func() { _, _ = m.Acquire(t.Context()) }()
		store.Down()
		time.Sleep(1001 * time.Millisecond)

		debug(t, c, "", "text/html; charset=utf-8", "last renewed 2.001s ago", "Held: 1", "Waiting: 1",
			"<td>stock/42</td><td>stock</td><td>rwmutex, shared</td><td>256</td><td>2.001s</td><td>2000-01-01 00:00:00</td>",
			"<td>rwmutex</td><td></td><td>1.001s</td>")
		debug(t, c, "?format=json", `application/json { "renewed": "2000-01-01T00:00:00Z", "renewed_age_seconds": 2.001, `+
			`"held": [ { "key": "stock/42", "label": "stock", "primitive": "rwmutex", "shared": true, "token": "256", `+
			`"since": "2000-01-01T00:00:00Z", "age_seconds": 2.001 } ], `+
			`"waiting": [ { "key": "stock/42", "label": "stock", "primitive": "rwmutex", "shared": false, `+
			`"since": "2000-01-01T00:00:01Z", "age_seconds": 1.001 } ] }`)

		late := store.Client()
		debug(t, late, "", "never been renewed", "Held: 0")
		debug(t, late, "?format=json", `{ "held": [], "waiting": [] }`)
	})
}

func TestDebugShowsKeysAndLabelsAsText(t *testing.T) {
	for key, shown := range map[string]string{
		"<b>a&amp;</b>":      "<b>a&amp;</b>",
		"🔑 é":                "🔑 é",
		"a ":                 `"a "`,
		`"a "`:               `"\"a \""`,
		"a\x00\n\x1b\u009b":  `"a\x00\n\x1b\u009b"`,
		"\u202eab\U000e0041": `"\u202eab\U000e0041"`,
		"a\xff":              `"a\xff"`,
	} {
		synctest.Test(t, func(t *testing.T) {
			c := dsynctest.NewStore(t).Client()
			dsync.NewMutex(c, key, dsync.WithLabel(key)).Lock()
			page, text := debug(t, c, ""), debug(t, c, "?format=json")
			cells := regexp.MustCompile(`<tr><td>([^<]*)</td><td>([^<]*)</td>`).FindStringSubmatch(page)
			if cells == nil || html.UnescapeString(cells[1]) != shown || cells[2] != cells[1] {
				t.Errorf("the page shows %q as %q, want %s", key, cells, shown)
			}
			var got struct {
				Held []struct {
					Key, Label string
					RawKey     []byte `json:"key_base64"`
					RawLabel   []byte `json:"label_base64"`
				}
			}
			if err := json.Unmarshal([]byte(text), &got); err != nil {
				t.Fatal(err)
			}
			if h := got.Held[0]; (h.Key != key || h.Label != key) && (string(h.RawKey) != key || string(h.RawLabel) != key) {
				t.Errorf("the JSON has %q as %q", key, h)
			}
			if strings.ContainsFunc(page+text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q is not escaped in\n%q", key, page+text)
			}
		})
	}
}

func TestDebugKeepsThePageShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := dsynctest.NewStore(t).Client()
		for i := range 1001 {
			dsync.NewMutex(c, strconv.Itoa(i)).Lock()
		}
		for query, want := range map[string]int{"": 1000, "?format=json": 1001, "?prefix=100": 2, "?prefix=100&format=json": 2} {
			if got := strings.Count(debug(t, c, query), "mutex"); got != want {
				t.Errorf("%q has %d rows, want %d", query, got, want)
			}
		}
		debug(t, c, "", "Held: 1001", "the oldest 1000")
		debug(t, c, "?prefix=%3Cb%3E", "<code>&lt;b&gt;</code>", "prefix=%3cb%3e")
	})
}

func TestDebugRefusesWhatItCannotServe(t *testing.T) {
	h := dsynchttp.Debug(dsynctest.NewStore(t).Client())
	for r, want := range map[*http.Request]int{
		httptest.NewRequest("POST", "/", nil):           http.StatusMethodNotAllowed,
		httptest.NewRequest("GET", "/?format=xml", nil): http.StatusBadRequest,
	} {
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, r); w.Code != want {
			t.Errorf("%s %s: status %d, want %d", r.Method, r.URL, w.Code, want)
		}
	}
}
