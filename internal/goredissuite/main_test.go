package goredissuite_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/goredis"
	"github.com/dsync-go/dsync/internal/storetest"
)

func TestMain(m *testing.M) {
	redis.SetLogger(&printed)
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/redis/rueidis.(*clusterClient)._refresh.func2"),
		goleak.IgnoreAnyFunction("github.com/redis/rueidis.(*call).DelayDo.func1"))
}

// printed has what go-redis would have written to stderr.
var printed transcript

type transcript struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (l *transcript) Printf(_ context.Context, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(&l.text, format+"\n", args...)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func connect(t *testing.T, opt redis.UniversalOptions) redis.UniversalClient {
	client := redis.NewUniversalClient(&opt)
	t.Cleanup(func() { client.Close() })
	return client
}

func at(addrs ...string) redis.UniversalOptions { return redis.UniversalOptions{Addrs: addrs} }

func open(t *testing.T, opt redis.UniversalOptions, opts ...dsync.ClientOption) *dsync.Client {
	t.Helper()
	return storetest.On(t, goredis.New(connect(t, opt)), opts...)
}

func voters(t *testing.T, addrs ...string) (clients []*redis.Client) {
	for _, addr := range addrs {
		clients = append(clients, connect(t, at(addr)).(*redis.Client))
	}
	return clients
}
