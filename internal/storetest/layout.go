package storetest

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/dsync-go/dsync"
)

// Mark is the value, in format 1, of a Once's mark that never lapses.
const Mark = "1 9223372036854775807"

// HonoursPlanted checks a store in which a test has written, as format 1 has it:
//
//   - on the key "a/{b}", a holder of 2 permits of 3 with the owner "old" and the
//     value "v", and behind it an exclusive waiter with the owner "next"
//   - the cell "once:job", holding Mark
//   - the cell "once:newer", holding "2 x"
//
// It returns with that key held by the owner "me", for the test to look at.
func HonoursPlanted(t *testing.T, url string) {
	const key = "a/{b}"
	c := Open(t, url, dsync.WithOwner("me"))
	claims, err := c.Inspect(t.Context(), key)
	Check(t, err)
	if len(claims) != 2 {
		t.Fatalf("the queue is %+v", claims)
	}
	holder, next := claims[0], claims[1]
	if !holder.Held || holder.Owner != "old" || holder.Value != "v" || holder.Weight != 2 || holder.Limit != 3 || next.Held || next.Owner != "next" || next.Limit != 1 {
		t.Errorf("the queue is %+v", claims)
	}
	if _, err := dsync.NewSemaphore(c, key, 3).TryAcquire(t.Context(), 1); !errors.Is(err, dsync.ErrBusy) {
		t.Errorf("a claim that would jump the waiter gets %v", err)
	}
	w := Wait(t, c, key)
	for i, claim := range claims {
		Queued(t, c, key, 3-i)
		w.StillWaits(t)
		Check(t, c.Evict(t.Context(), key, claim.Token))
	}
	if l := w.Lease(t); l.Token() <= next.Token {
		t.Errorf("token %d came after %d", l.Token(), next.Token)
	}

	never := func(context.Context, *dsync.Lease) error { return errors.New("it ran") }
	Check(t, dsync.NewOnce(c, "job").Do(t.Context(), never))
	if err := dsync.NewOnce(c, "newer").Do(t.Context(), never); err == nil || !strings.Contains(err.Error(), "format 1") {
		t.Errorf("a mark in another format gives %v", err)
	}
}

// Member joins the group "group" with the owner "me" and the value "first", and then
// gives it each of the values in turn.
func Member(t *testing.T, url string, values ...string) *dsync.Lease {
	t.Helper()
	l, err := dsync.NewGroup(Open(t, url, dsync.WithOwner("me")), "group").Join(t.Context(), "first")
	Check(t, err)
	for _, value := range values {
		Check(t, l.SetValue(t.Context(), value))
	}
	return l
}

// SQLFormat1 checks the tables at url, which exec has made by schema, a copy of
// format 1's. blob makes a literal of a string, and restart is the manual's remedy
// for a restore.
func SQLFormat1(t *testing.T, url, schema string, exec func(...string), blob func(string) string, restart string) {
	exec(strings.Split(strings.TrimSuffix(schema, ";\n"), ";\n")...)
	const insert = "INSERT INTO dsync_claims (queue, session, id, weight, weight_limit, owner, value, candidate, since) VALUES ("
	queue := blob("dsync/a/{b}")
	exec("INSERT INTO dsync_sessions VALUES (7, 99999999999999, 1)",
		insert+queue+", 7, 1, 2, 3, "+blob("old")+", "+blob("v")+", FALSE, 1700000000000)",
		insert+queue+", 7, 2, 1, 1, "+blob("next")+", "+blob("")+", FALSE, 1700000000001)",
		"INSERT INTO dsync_cells VALUES ("+blob("dsync/once:job")+", "+blob(Mark)+", 99999999999999)",
		"INSERT INTO dsync_cells VALUES ("+blob("dsync/once:newer")+", "+blob("2 x")+", 99999999999999)")
	HonoursPlanted(t, url)

	// The row of a member, edited twice. It is deleted unless it is exactly as expected.
	l := Member(t, url)
	exec("UPDATE dsync_claims SET since = 1700000000999 WHERE queue = " + blob("dsync/group"))
	Check(t, errors.Join(l.SetValue(t.Context(), "second"), l.SetValue(t.Context(), "third")))
	exec("DELETE FROM dsync_claims WHERE queue = " + blob("dsync/group") + " AND NOT (weight = 1 AND weight_limit = 9223372036854775807" +
		" AND owner = " + blob("me") + " AND value = " + blob("third") + " AND candidate AND since = 1700000000002)")
	if err := l.Release(); err != nil {
		t.Errorf("an edited member's row is not in format 1: %v", err)
	}

	exec(restart)
	if l := Lock(t, Open(t, url), "k"); l.Token() < 1000000000000<<8 {
		t.Errorf("after the remedy, the token is %d", l.Token())
	}
}
