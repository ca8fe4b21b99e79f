package sqlstore

import (
	"database/sql"

	"github.com/dsync-go/dsync/backend"
)

// PoolSize suits a pool that serves nothing but a Store.
const PoolSize = 4

// Own returns a backend on a pool that was opened for it, and that it closes.
func Own[B backend.Backend](db *sql.DB, newBackend func(*sql.DB) B) backend.Backend {
	db.SetMaxOpenConns(PoolSize)
	db.SetMaxIdleConns(PoolSize)
	return owner{newBackend(db), db}
}

type owner struct {
	backend.Backend
	db *sql.DB
}

func (o owner) Close() error { return o.db.Close() }
