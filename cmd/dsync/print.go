package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// A jsonKey is a key in JSON, whose strings can hold only UTF-8.
type jsonKey struct {
	Key    string `json:"key"`
	RawKey []byte `json:"key_base64,omitempty"` // if the key is not UTF-8
}

func newJSONKey(key string) jsonKey {
	if utf8.ValidString(key) {
		return jsonKey{Key: key}
	}
	return jsonKey{key, []byte(key)}
}

// printJSON also escapes what encoding/json leaves for a terminal to act on, such
// as the C1 controls. With no indent, it prints one line.
func printJSON(w io.Writer, value any, indent string) error {
	var text, out strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range text.String() {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// escape quotes s as Go does, if any of it would not show as itself.
func escape(s string) string {
	if !utf8.ValidString(s) || s != strings.TrimSpace(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

// seconds returns d for JSON.
func seconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}

// rounded returns a time that is still to come, for a table.
func rounded(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < time.Minute:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}
