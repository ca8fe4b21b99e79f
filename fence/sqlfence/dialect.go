package sqlfence

import "github.com/dsync-go/dsync/internal/fencetable"

// A Dialect is a kind of database.
type Dialect int

// The dialects. MySQL covers MariaDB.
const (
	Postgres Dialect = iota + 1
	MySQL
	SQLite
)

// Schema returns the statement that creates the table of fences, for use when the
// application has no right to create tables.
func (d Dialect) Schema() string { return dialects[d].Schema }

var dialects = map[Dialect]fencetable.Dialect{Postgres: fencetable.Postgres, MySQL: fencetable.MySQL, SQLite: fencetable.SQLite}
