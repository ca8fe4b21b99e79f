package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"

	"github.com/dsync-go/dsync/backend"
)

// hedged makes a request that is safe to repeat, and repeats it while there is
// no good answer. The client takes its servers in turn, and goes on using one
// that has hung or lost its leader: without this, each renewal of three requests
// on three servers would meet it.
func hedged[T any](ctx context.Context, b *Backend, request func(context.Context) (T, error)) (T, error) {
	const most = 4
	patience := 400 * time.Millisecond
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, max(time.Until(deadline)/5, 10*time.Millisecond))
	}
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, most)
	var running sync.WaitGroup
	defer running.Wait()
	// A server with no leader then refuses at once, and the next is asked.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()

	for sent, failed := 0, 0; ; {
		if sent < most {
			sent++
			running.Go(func() {
				value, err := request(ctx)
				answers <- answer{value, err}
			})
		}
		select {
		case a := <-answers:
			err := classify(a.err)
			if failed++; err == nil || failed == most || ctx.Err() != nil || backend.IsPermanent(err) || errors.Is(err, backend.ErrExpired) {
				return a.value, err
			}
		case <-time.After(patience):
			// gRPC waits a second or more between dials by default, which
			// would stretch a blip into a lost lease.
			if conn := b.client.ActiveConnection(); conn != nil && conn.GetState() == connectivity.TransientFailure {
				conn.ResetConnectBackoff()
			}
		}
	}
}

// classify translates etcd's errors into the backend's.
func classify(err error) error {
	is := func(targets ...error) bool {
		for _, target := range targets {
			if errors.Is(rpctypes.Error(err), target) {
				return true
			}
		}
		return false
	}
	switch {
	case err == nil:
		return nil
	case is(rpctypes.ErrLeaseNotFound):
		return backend.ErrExpired
	case is(rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty):
		return backend.Permanent(fmt.Errorf("check the etcd user name and password: %w", err))
	case is(rpctypes.ErrPermissionDenied):
		return backend.Permanent(fmt.Errorf("give the etcd user readwrite on the namespace's prefix, and below each pinned path: %w", err))
	case is(rpctypes.ErrTooManyOps, rpctypes.ErrRequestTooLarge):
		return backend.Permanent(fmt.Errorf("leave --max-txn-ops and --max-request-bytes at their defaults or above: %w", err))
	}
	return err
}
