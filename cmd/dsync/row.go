package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dsync-go/dsync"
)

// A row is a claim as it is printed.
type row struct {
	jsonKey
	State     string      `json:"state"`
	Mode      string      `json:"mode"`
	Weight    int64       `json:"weight"`
	Limit     int64       `json:"limit,omitempty"` // a reader has none
	Owner     string      `json:"owner"`
	Token     dsync.Token `json:"token"`
	Value     string      `json:"value"`
	Since     time.Time   `json:"since,omitzero"`
	Age       *float64    `json:"age_seconds,omitempty"`
	Expires   time.Time   `json:"expires,omitzero"`
	ExpiresIn *float64    `json:"expires_in_seconds,omitempty"`
}

func newRow(key string, c dsync.Claim) row {
	r := row{
		jsonKey: newJSONKey(key), State: "waiting", Mode: "semaphore", Weight: c.Weight, Limit: c.Limit,
		Owner: c.Owner, Token: c.Token, Value: c.Value, Since: c.Since, Expires: c.Expires,
	}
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
		r.Age = new(seconds(max(0, time.Since(c.Since))))
	}
	if !c.Expires.IsZero() {
		r.ExpiresIn = new(seconds(max(0, time.Until(c.Expires))))
	}
	return r
}

// printRows prints a table. The store knows when a claim joined the queue, but not
// when it was granted, so one column has both times.
func printRows(out io.Writer, rows []row) error {
	w := newTable(out)
	fmt.Fprintln(w, "KEY\tSTATE\tMODE\tOWNER\tTOKEN\tWAITED+HELD\tEXPIRES-IN\tVALUE")
	for _, r := range rows {
		age, expiry := "-", "-"
		if r.Age != nil {
			age = (time.Duration(*r.Age) * time.Second).String()
		}
		if r.ExpiresIn != nil {
			expiry = rounded(time.Duration(*r.ExpiresIn * float64(time.Second))).String()
		}
		if r.Mode == "semaphore" {
			r.Mode = fmt.Sprintf("%d/%d", r.Weight, r.Limit)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", escape(r.Key), r.State, r.Mode, escape(r.Owner), r.Token, age, expiry, escape(r.Value))
	}
	return w.Flush()
}
