package etcd_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/etcd"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

func TestExpiryLookups(t *testing.T) {
	t.Parallel()
	const sessions, lookups = 100, 64
	var hang atomic.Bool
	var asked sync.Map // the leases that were looked up; a renewal asks for keys too
	raw, err := clientv3.New(clientv3.Config{
		Endpoints: []string{testetcd.Start(t).Addr}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				if r, ok := req.(*pb.LeaseTimeToLiveRequest); ok && !r.Keys {
					if asked.Store(r.ID, true); hang.Load() {
						<-ctx.Done()
					}
				}
				return invoke(ctx, method, req, reply, cc, opts...)
			})},
	})
	storetest.Check(t, err)
	defer raw.Close()
	for range sessions {
		lease, err := raw.Grant(t.Context(), 600)
		storetest.Check(t, err)
		_, err = raw.Put(t.Context(), fmt.Sprintf("dsync/k/%x", lease.ID), "", clientv3.WithLease(lease.ID))
		storetest.Check(t, err)
	}
	c, err := dsync.NewClient(etcd.New(raw), dsync.WithLogger(zap.NewNop()))
	storetest.Check(t, err)
	defer c.Close()
	expect := func(after string, want int) {
		t.Helper()
		got := 0
		for range asked.Range {
			got++
		}
		if got != want {
			t.Errorf("after %s, %d leases were looked up, want %d", after, got, want)
		}
	}

	storetest.Check(t, c.Ping(t.Context()))
	storetest.Check(t, storetest.Lock(t, c, "other").Release())
	for _, err := range dsync.NewElection(c, "k").Observe(t.Context()) {
		storetest.Check(t, err)
		break
	}
	expect("Ping, Acquire and Observe", 0)

	claims, err := c.Inspect(t.Context(), "k")
	storetest.Check(t, err)
	expect("Inspect", lookups)
	for i, claim := range claims {
		if left := time.Until(claim.Expires); i < lookups != (left > 5*time.Minute && left <= 10*time.Minute) {
			t.Errorf("claim %d expires at %v", i, claim.Expires)
		}
	}

	hang.Store(true)
	if claims, err = c.Inspect(t.Context(), "k"); err != nil || len(claims) != sessions || !claims[0].Expires.IsZero() {
		t.Errorf("while lookups hang, Inspect returns %d claims and %v", len(claims), err)
	}
}
