package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dsync-go/dsync"
)

// A row is a claim as it is printed.
type row struct {
	Key    string      `json:"key"`
	RawKey []byte      `json:"key_base64,omitempty"` // if the key is not UTF-8
	State  string      `json:"state"`
	Mode   string      `json:"mode"`
	Weight int64       `json:"weight"`
	Limit  int64       `json:"limit,omitempty"` // a reader has none
	Owner  string      `json:"owner"`
	Token  dsync.Token `json:"token"`
	Value  string      `json:"value"`
	Since  time.Time   `json:"since,omitzero"`
	Age    *float64    `json:"age_seconds,omitempty"`
}

func newRow(key string, c dsync.Claim) row {
	r := row{Key: key, State: "waiting", Mode: "semaphore", Weight: c.Weight, Limit: c.Limit, Owner: c.Owner, Token: c.Token, Value: c.Value, Since: c.Since}
	if c.Held {
		r.State = "held"
	}
	switch c.Limit {
	case 1:
		r.Mode = "exclusive"
	case dsync.Unlimited:
		r.Mode, r.Limit = "shared", 0
	}
	if !c.Since.IsZero() {
		r.Age = new(max(0, time.Since(c.Since)).Round(time.Millisecond).Seconds())
	}
	if !utf8.ValidString(key) {
		r.RawKey = []byte(key)
	}
	return r
}

func printClaims(ctx context.Context, c *dsync.Client, keys []string, asJSON bool) error {
	rows := []row{}
	for _, key := range keys {
		claims, err := c.Inspect(ctx, key)
		if err != nil {
			return err
		}
		for _, claim := range claims {
			rows = append(rows, newRow(key, claim))
		}
	}
	if asJSON {
		return printJSON(rows)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "KEY\tSTATE\tMODE\tOWNER\tTOKEN\tAGE\tVALUE")
	for _, r := range rows {
		age := "-"
		if r.Age != nil {
			age = (time.Duration(*r.Age) * time.Second).String()
		}
		if r.Mode == "semaphore" {
			r.Mode = fmt.Sprintf("%d/%d", r.Weight, r.Limit)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n", escape(r.Key), r.State, r.Mode, escape(r.Owner), r.Token, age, escape(r.Value))
	}
	return w.Flush()
}

// printJSON also escapes what encoding/json leaves for a terminal to act on, such
// as the C1 controls.
func printJSON(rows []row) error {
	text, err := json.MarshalIndent(rows, "", "  ")
	var out strings.Builder
	for _, r := range string(text) {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	fmt.Println(out.String())
	return err
}

// escape quotes s as Go does, if any of it would not show as itself.
func escape(s string) string {
	if !utf8.ValidString(s) || s != strings.TrimSpace(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}
