package etcd

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/dsync-go/dsync/backend"
)

// A session keeps its streams open. Opening one is slow, and a client with a
// password logs in again for each, which costs the server a bcrypt.

type keepAliveStream struct {
	pb.Lease_LeaseKeepAliveClient
	close context.CancelFunc
}

// keepAlive is like KeepAliveOnce, but reuses its stream. It closes the stream
// after any failure, so a late reply is never mistaken for that of a later
// request.
func (s *session) keepAlive(ctx context.Context) (_ *pb.LeaseKeepAliveResponse, err error) {
	stream := s.stream.Swap(nil)
	var streamCtx context.Context
	if stream == nil {
		stream = new(keepAliveStream)
		streamCtx, stream.close = context.WithCancel(s.life)
	}
	stop := context.AfterFunc(ctx, stream.close)
	defer func() {
		if !stop() || err != nil || !s.stream.CompareAndSwap(nil, stream) {
			stream.close()
		}
	}()
	if streamCtx != nil {
		stream.Lease_LeaseKeepAliveClient, err = pb.NewLeaseClient(s.client.ActiveConnection()).LeaseKeepAlive(streamCtx, grpc.WaitForReady(true))
		if err != nil {
			return nil, err
		}
	}
	if server, ok := peer.FromContext(stream.Context()); ok {
		expectAnswerOn(server.AuthInfo)
	}
	_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(s.lease)}) // Recv gives the cause
	resp, err := stream.Recv()
	if err == nil && resp.TTL <= 0 {
		return nil, backend.ErrExpired
	}
	return resp, err
}

// A watchStream is a gRPC stream that watches share. The client has one stream
// for each set of metadata in the contexts that it is given.
type watchStream struct {
	label    string
	life     context.Context // of the anchor
	retire   context.CancelFunc
	anchored atomic.Bool
}

func (s *session) newWatchStream() *watchStream {
	stream := &watchStream{label: rand.Text()}
	stream.life, stream.retire = context.WithCancel(s.life)
	return stream
}

// carry returns a context whose watches use the stream.
func (w *watchStream) carry(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(clientv3.WithRequireLeader(ctx), "dsync-stream", w.label)
}

// anchor keeps the stream that watches share open between waits, by watching a
// key that is never written.
func (s *session) anchor() {
	if stream := s.watches.Load(); stream.anchored.CompareAndSwap(false, true) {
		s.life.Tasks.Go(func() {
			defer stream.anchored.Store(false)
			for range s.client.Watch(stream.carry(stream.life), s.root()) {
			}
		})
	}
}

// openWatch starts a watch, and returns its first response apart from the rest.
//
// A stream keeps the auth token that it was opened with, and etcd refuses new
// watches on it once that is stale. So after a refusal, we try once on a new
// stream. The old one closes when its last watch ends.
func (s *session) openWatch(ctx context.Context, name string, opts ...clientv3.OpOption) (first clientv3.WatchResponse, rest clientv3.WatchChan) {
	opts = append(slices.Clip(opts), clientv3.WithCreatedNotify())
	for range 2 {
		stream := s.watches.Load()
		rest = s.client.Watch(stream.carry(ctx), name, opts...)
		if first = <-rest; first.Created && !first.Canceled || ctx.Err() != nil {
			break
		}
		if next := s.newWatchStream(); s.watches.CompareAndSwap(stream, next) {
			stream.retire()
		} else {
			next.retire()
		}
	}
	return first, rest
}

// merge returns the responses of all the watches. The channel is closed when ctx or
// any of the watches ends.
func merge(ctx context.Context, watches []clientv3.WatchChan) clientv3.WatchChan {
	if len(watches) == 1 {
		return watches[0]
	}
	ctx, stop := context.WithCancel(ctx)
	merged := make(chan clientv3.WatchResponse)
	var forwarding sync.WaitGroup
	for _, watch := range watches {
		forwarding.Go(func() {
			defer stop()
			for {
				select {
				case resp, open := <-watch:
					if !open {
						return
					}
					select {
					case merged <- resp:
					case <-ctx.Done():
					}
				case <-ctx.Done():
					return
				}
			}
		})
	}
	go func() {
		forwarding.Wait()
		stop()
		close(merged)
	}()
	return merged
}
