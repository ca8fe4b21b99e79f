package dsynchttp

import (
	_ "embed" // for the page
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dsync-go/dsync"
)

//go:embed debug.html
var debugPage string

// maxRows is the most rows in each table of the page.
const maxRows = 1000

// Debug returns a handler that shows [dsync.Client.Snapshot] as a page, or as JSON
// if the query has format=json. With prefix=P it shows only keys that start with P.
// The page has the oldest 1,000 leases and waiters, and the JSON has all.
//
// It never calls the store, so it works during an outage. It shows keys to anyone
// who can reach it. Serve it where you would serve net/http/pprof.
func Debug(c *dsync.Client) http.Handler {
	if c == nil {
		panic("dsynchttp: Debug needs a client")
	}
	page := template.Must(template.New("").Funcs(template.FuncMap{"text": visible}).Parse(debugPage))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h, query := w.Header(), r.URL.Query()
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		switch format := query.Get("format"); {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			h.Set("Allow", "GET, HEAD")
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
		case format == "json":
			h.Set("Content-Type", "application/json")
			_, _ = w.Write(newReport(c.Snapshot(), query.Get("prefix")).json()) // it fails only if the reader has left
		case format == "":
			h.Set("Content-Type", "text/html; charset=utf-8")
			h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
			_ = page.Execute(w, newReport(c.Snapshot(), query.Get("prefix"))) // likewise
		default:
			http.Error(w, "use format=json, or no format for the page", http.StatusBadRequest)
		}
	})
}

// A report is a snapshot as it is served.
type report struct {
	Prefix     string    `json:"-"`
	Renewed    time.Time `json:"renewed,omitzero"`
	RenewedAge *span     `json:"renewed_age_seconds,omitempty"`
	RoundTrip  span      `json:"round_trip_seconds,omitzero"`
	Held       rows      `json:"held"`
	Waiting    rows      `json:"waiting"`
}

type row struct {
	Key       string      `json:"key"`
	RawKey    []byte      `json:"key_base64,omitempty"` // if the key is not UTF-8
	Label     string      `json:"label"`
	RawLabel  []byte      `json:"label_base64,omitempty"`
	Primitive string      `json:"primitive"`
	Shared    bool        `json:"shared"`
	Token     dsync.Token `json:"token,omitzero"`
	Since     time.Time   `json:"since"`
	Age       span        `json:"age_seconds"`
}

type rows []row

// Shown returns the rows that fit on the page.
func (r rows) Shown() rows { return r[:min(len(r), maxRows)] }

// A span is a number of seconds in JSON, and a duration on the page.
type span float64

func rounded(d, grain time.Duration) span { return span(d.Round(grain)) / 1e9 }

func (s span) String() string { return time.Duration(s * 1e9).Round(time.Microsecond).String() }

func newReport(s dsync.Snapshot, prefix string) report {
	now := time.Now()
	list := func(activities []dsync.Activity) rows {
		kept := rows{}
		for _, a := range activities {
			if strings.HasPrefix(a.Key, prefix) {
				kept = append(kept, row{
					Key: a.Key, RawKey: raw(a.Key), Label: a.Label, RawLabel: raw(a.Label), Primitive: a.Primitive,
					Shared: a.Shared, Token: a.Token, Since: a.Since.UTC(), Age: rounded(now.Sub(a.Since), time.Millisecond),
				})
			}
		}
		return kept
	}
	r := report{Prefix: prefix, RoundTrip: rounded(s.RoundTrip, time.Microsecond), Held: list(s.Held), Waiting: list(s.Waiting)}
	if !s.Renewed.IsZero() {
		r.Renewed, r.RenewedAge = s.Renewed.UTC(), new(rounded(now.Sub(s.Renewed), time.Millisecond))
	}
	return r
}

// json also escapes the characters that encoding/json leaves for a terminal to act on.
func (r report) json() []byte {
	text, _ := json.MarshalIndent(r, "", "  ") // every field can be marshalled
	out := make([]byte, 0, len(text)+1)
	for _, c := range string(text) {
		if c == '\n' || unicode.IsPrint(c) {
			out = utf8.AppendRune(out, c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return append(out, '\n')
}

// raw returns the bytes of s if a JSON string cannot hold them.
func raw(s string) []byte {
	if utf8.ValidString(s) {
		return nil
	}
	return []byte(s)
}

// visible quotes s as Go does, unless it shows as itself and cannot pass for a
// quoted string.
func visible(s string) string {
	if quoted := strconv.Quote(s); quoted[1:len(quoted)-1] != s || strings.TrimSpace(s) != s {
		return quoted
	}
	return s
}
