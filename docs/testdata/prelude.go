// Package prelude is what the manual's snippets take for granted. They use every
// import between them.
package prelude

import (
	"context"
	"database/sql"
	"net/http"
	"testing"

	"github.com/redis/rueidis"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

var (
	ctx         context.Context
	t           *testing.T
	client      *dsync.Client
	lease       *dsync.Lease
	db          *sql.DB
	redisClient rueidis.Client
	etcdClient  *clientv3.Client
	handler     http.Handler
	work        func(context.Context, *dsync.Lease) error
	ship        func(context.Context, int, dsync.Token) error
	newBackend  func(addr string) backend.Backend
)
