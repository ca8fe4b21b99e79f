package sqlstore

import (
	"context"
	"math/bits"
	"strconv"
	"strings"
)

// A Dialect is what one database does its own way. Its statements take
// positional ? arguments, and may write {now} for the value of Now.
type Dialect struct {
	Name       string
	Guarantees []string
	Version    string // selects the server's version
	Settings   []Setting

	// Schema creates the tables, by statements that each end in ";\n". It must
	// be safe to run twice and side by side, and fill dsync_format last.
	Schema string

	Now      string // the database's clock in Unix ms, whatever the time zone
	Numbered bool   // arguments are written $1, $2 and so on

	// WhenFree, if set, calls f again for as long as another process has the
	// database locked. Taking a connection can meet such a lock.
	WhenFree func(ctx context.Context, f func() error) error

	// Insert adds a claim, unless its session has one with that ID. Numbers
	// for one queue must become visible in rising order. Its arguments are
	// queue, session, id, weight, weight_limit, owner, value and candidate. If
	// the database can wait for a replica, a repeat must wait too.
	Insert string

	// InsertMany replaces Insert for MySQL, where a transaction of several
	// statements would hold locks across round trips. It returns one statement
	// for all the claims. Claims are then removed by one statement as well.
	InsertMany func([]NewClaim) (query string, args []any)

	// InsertCell adds a cell unless there is one, and counts a row only if it has.
	// Its arguments are the name, the value and how many ms to keep it.
	InsertCell string

	// Delete removes the claim that meets the condition written {claim}.
	Delete string

	// Width is how many transactions of a session may add claims at once, and Batch
	// how many each may add. One transaction at a time removes up to RemoveBatch,
	// which must keep up with all of those.
	Width, Batch, RemoveBatch int

	// Spend carries out the steps of each key atomically, by the rules for Run and
	// for [backend.Spender]. The keys are distinct and sorted. SpendWidth is how
	// many such calls of a session may run at once.
	Spend      func(ctx context.Context, batch []*Spending) error
	SpendWidth int

	// DropCells deletes the expired cells among those whose name meets the
	// condition written {names}. It must not deadlock with Spend.
	DropCells string

	// The rest are optional.
	ByQueue  string // follows a table's alias, and makes a read of dsync_claims use the index on queue
	Lock     Lock
	Announce string // has Listen hear the given number, as if it were a candidate's

	// InsertArrays is Insert for several claims. Its arguments are session and owner,
	// and then arrays of queue, id, weight, weight_limit, value and candidate.
	InsertArrays string

	// LockToRemove is Lock, but first takes how many ms to wait for the lock. It also
	// lets the commit skip waiting for the disk.
	LockToRemove Lock

	// Unreplicated is an expression that is true if commits wait for a replica,
	// but a read can see one that the replica does not have yet.
	Unreplicated string

	// Listen calls ready once it is listening, and then heard for each claim
	// that Delete removes from in front of a waiter, each candidate or member
	// that comes (with seq 0) or goes, and each edit (with a negative seq). It
	// returns [errors.ErrUnsupported] if it can never hear anything.
	Listen func(ctx context.Context, ready func(), heard func(seq int64, candidate bool)) error

	// Run carries out writes in one transaction, and then reads. It must not
	// hold a lock across a round trip, or one paused client would stop the rest.
	// It uses conn, or the pool if conn is nil.
	Run func(ctx context.Context, conn *Conn, writes, reads []Statement) error

	// Classify marks the errors that a retry cannot fix, and wraps
	// [ErrNoTable] around the error for a missing table.
	Classify func(error) error
}

// A Lock locks queues until the commit. The last argument of One is a queue's hash.
// That of Many is an array of hashes, which it must lock in order.
type Lock struct{ One, Many string }

// A NewClaim is a claim to insert.
type NewClaim struct {
	Queue []byte
	Args  []any // as for a Dialect's Insert
}

// A Setting is a way in which a server can be unsafe.
type Setting struct {
	Unsafe  string // selects true if it is
	Warning string
	Fatal   bool // nothing would work, so refuse to start
}

// A Statement is SQL with its arguments and a place for its results.
type Statement struct {
	SQL     string
	Args    []any
	Row     func(Scanner) error // if set, called for each row of the result
	Changed *int64              // if set, takes the number of rows changed
	LastID  *int64              // if set, takes a [Runner]'s LastInsertId
	schema  bool
}

// IsSchema reports whether writes are the statements of a Dialect's Schema,
// which need not share a transaction.
func IsSchema(writes []Statement) bool { return writes[0].schema }

// A Scanner is one row of a result.
type Scanner interface{ Scan(dest ...any) error }

// into returns a Row that scans into dest.
func into(dest ...any) func(Scanner) error {
	return func(row Scanner) error { return row.Scan(dest...) }
}

// statement puts query into the dialect.
func (s *Store) statement(query string, args ...any) Statement {
	if text, ok := s.translated.Load(query); ok {
		return Statement{SQL: text.(string), Args: args}
	}
	var text strings.Builder
	for i, part := range strings.Split(strings.ReplaceAll(query, "{now}", s.dialect.Now), "?") {
		if i > 0 && s.dialect.Numbered {
			text.WriteString("$" + strconv.Itoa(i))
		} else if i > 0 {
			text.WriteByte('?')
		}
		text.WriteString(part)
	}
	s.translated.Store(query, text.String())
	return Statement{SQL: text.String(), Args: args}
}

// Padded returns the length to which a list of n items is filled, by repeating the
// last. Each length is a statement that costs a round trip to prepare on each
// connection, so there are few: 1, 8, and the powers of two from there.
func Padded(n int) int {
	if n == 1 {
		return 1
	}
	return max(8, 1<<bits.Len(uint(n-1)))
}

// inList returns "IN (?, ...)" and its arguments.
func inList[T, Arg any](items []T, arg func(T) Arg) (string, []any) {
	args := make([]any, Padded(len(items)))
	for i := range args {
		args[i] = arg(items[min(i, len(items)-1)])
	}
	return "IN (?" + strings.Repeat(", ?", len(args)-1) + ")", args
}

func (st Statement) rows(row func(Scanner) error) Statement {
	st.Row = row
	return st
}

// Pieces of statements that the dialects share.
const (
	InsertInto  = "INSERT INTO dsync_claims (queue, session, id, weight, weight_limit, owner, value, candidate, since) "
	InsertFirst = InsertInto + "VALUES (?, ?, ?, ?, ?, ?, ?, ?, {now}) ON CONFLICT (session, id) DO "
	IntoCells   = "INTO dsync_cells (name, value, expires) VALUES (?, ?, {now} + ?)"
	DeleteClaim = "DELETE FROM dsync_claims WHERE {claim}"

	// The "+ 0" keeps the index on expires out of the plan, so that rows are
	// locked in the order of their names.
	DropCells = "DELETE FROM dsync_cells WHERE name {names} AND expires + 0 <= {now}"
)
