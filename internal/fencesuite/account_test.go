package fencesuite_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence"
	"github.com/dsync-go/dsync/fence/etcdfence"
	"github.com/dsync-go/dsync/fence/httpfence"
	"github.com/dsync-go/dsync/fence/redisfence"
	"github.com/dsync-go/dsync/fence/sqlfence"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
	"github.com/dsync-go/dsync/internal/testserver/testmysql"
	"github.com/dsync-go/dsync/internal/testserver/testpostgres"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

const resource = "account-fence"

// An account is a balance behind one kind of fence. Token 0 writes around it.
type account struct {
	fence.Fence // nil for HTTP, where the server has it
	read        func(dsync.Token) (int, error)
	write       func(dsync.Token, int) error
}

// A kind can start a resource, and reach it from any process by its address.
type kind struct {
	start func(*testing.T) (addr string)
	reach func(t *testing.T, addr string) account
}

var kinds = map[string]kind{
	"postgres": sqlKind(sqlfence.Postgres, func(t *testing.T) *testserver.Database { return testpostgres.Start(t) }),
	"pgx":      {startPostgresAccount, pgxAccount},
	"mysql":    sqlKind(sqlfence.MySQL, func(t *testing.T) *testserver.Database { return testmysql.Start(t) }),
	"sqlite":   sqlKind(sqlfence.SQLite, func(t *testing.T) *testserver.Database { return testsqlite.New(t) }),
	"redis":    {func(t *testing.T) string { return testredis.Start(t).Addr }, redisAccount},
	"go-redis": {func(t *testing.T) string { return testredis.Start(t).Addr }, goredisAccount},
	"etcd":     {func(t *testing.T) string { return testetcd.Start(t).Addr }, etcdAccount},
	"http":     {startBank, httpAccount},
}

func sqlKind(d sqlfence.Dialect, start func(*testing.T) *testserver.Database) kind {
	return kind{
		start: func(t *testing.T) string {
			server := start(t)
			server.Exec("CREATE TABLE account (balance INTEGER)", "INSERT INTO account VALUES (0)")
			driver, dsn := server.Source()
			return driver + " " + dsn
		},
		reach: func(t *testing.T, addr string) account {
			driver, dsn, _ := strings.Cut(addr, " ")
			db, err := sql.Open(driver, dsn)
			storetest.Check(t, err)
			t.Cleanup(func() { db.Close() })
			f, err := sqlfence.New(t.Context(), db, d)
			storetest.Check(t, err)
			return account{
				Fence: f,
				read: func(token dsync.Token) (n int, err error) {
					err = f.Do(t.Context(), resource, token, func(tx *sql.Tx) error { return tx.QueryRow("SELECT balance FROM account").Scan(&n) })
					return n, err
				},
				write: func(token dsync.Token, n int) error {
					update := fmt.Sprint("UPDATE account SET balance = ", n)
					if token == 0 {
						return errOf(db.Exec(update))
					}
					return f.Do(t.Context(), resource, token, func(tx *sql.Tx) error { return errOf(tx.Exec(update)) })
				},
			}
		},
	}
}

func errOf[T any](_ T, err error) error { return err }

func redisAccount(t *testing.T, addr string) account {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	storetest.Check(t, err)
	t.Cleanup(client.Close)
	f := redisfence.New(client)
	return account{
		Fence: f,
		read: func(token dsync.Token) (int, error) {
			replies, err := f.Do(t.Context(), resource, token, client.B().Get().Key("balance").Build())
			if err != nil {
				return 0, err
			}
			n, err := replies[0].AsInt64()
			return int(n), err
		},
		write: func(token dsync.Token, n int) error {
			set := client.B().Set().Key("balance").Value(strconv.Itoa(n)).Build()
			if token == 0 {
				return client.Do(t.Context(), set).Error()
			}
			return errOf(f.Do(t.Context(), resource, token, set))
		},
	}
}

func etcdAccount(t *testing.T, addr string) account {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	storetest.Check(t, err)
	t.Cleanup(func() { client.Close() })
	f := etcdfence.New(client)
	return account{
		Fence: f,
		read: func(token dsync.Token) (int, error) {
			resp, err := f.Do(t.Context(), resource, token, clientv3.OpGet("balance"))
			if err != nil {
				return 0, err
			}
			return strconv.Atoi(string(resp.Responses[0].GetResponseRange().Kvs[0].Value))
		},
		write: func(token dsync.Token, n int) error {
			put := clientv3.OpPut("balance", strconv.Itoa(n))
			if token == 0 {
				return errOf(client.Do(t.Context(), put))
			}
			return errOf(f.Do(t.Context(), resource, token, put))
		},
	}
}

func startBank(t *testing.T) string {
	var balance atomic.Int64
	bank := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n, err := strconv.ParseInt(r.FormValue("set"), 10, 64); err == nil {
			balance.Store(n)
		}
		fmt.Fprint(w, balance.Load())
	})
	mux := http.NewServeMux()
	mux.Handle("/open", bank)
	mux.Handle("/guarded", httpfence.NewGuard(new(fence.Memory), func(*http.Request) string { return resource }).Wrap(bank))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func httpAccount(t *testing.T, url string) account {
	client := &http.Client{Transport: &httpfence.Transport{Base: &http.Transport{DisableKeepAlives: true}}}
	call := func(token dsync.Token, query string) (int, error) {
		ctx, path := context.Background(), "/open"
		if token != 0 {
			ctx, path = httpfence.WithToken(ctx, token), "/guarded"
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+path+query, nil)
		storetest.Check(t, err)
		resp, err := client.Do(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		n, bad := strconv.Atoi(string(body))
		return n, errors.Join(err, bad)
	}
	return account{
		read:  func(token dsync.Token) (int, error) { return call(token, "") },
		write: func(token dsync.Token, n int) error { return errOf(call(token, fmt.Sprint("?set=", n))) },
	}
}
