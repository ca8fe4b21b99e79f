package fencetable

import _ "embed"

// A Dialect is the statements for one kind of database.
type Dialect struct {
	Schema  string
	raise   string // also locks the row, even if it stays as it was
	read    string
	reread  string // after raise; must not fall back on an older snapshot
	recheck string // after a reader's work; must see every writer whose changes that work could see
}

var (
	//go:embed postgres.sql
	postgresSchema string
	//go:embed mysql.sql
	mysqlSchema string
	//go:embed sqlite.sql
	sqliteSchema string
)

const (
	insert = "INSERT INTO dsync_fences (resource, token) VALUES "
	read   = "SELECT token FROM dsync_fences WHERE resource = "
)

// The dialects.
var (
	Postgres = Dialect{
		Schema: postgresSchema, read: read + "$1", reread: read + "$1", recheck: read + "$1",
		raise: insert + "($1, $2) ON CONFLICT (resource) DO UPDATE SET token = GREATEST(dsync_fences.token, excluded.token)",
	}
	MySQL = Dialect{
		Schema: mysqlSchema, read: read + "?", reread: read + "? FOR UPDATE",
		// A plain read sees the transaction's snapshot, but the reader's own
		// locking reads see what has been committed since.
		recheck: read + "? LOCK IN SHARE MODE",
		raise:   insert + "(?, ?) ON DUPLICATE KEY UPDATE token = GREATEST(token, VALUES(token))",
	}
	SQLite = Dialect{
		Schema: sqliteSchema, read: read + "?", reread: read + "?", recheck: read + "?",
		raise: insert + "(?, ?) ON CONFLICT (resource) DO UPDATE SET token = max(token, excluded.token)",
	}
)
