//go:build unix

package torture

import (
	"context"
	"flag"
	"log"
	"os"
	"testing"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/torture/worker"
)

// TestMain lets the test's own executable serve as a worker.
func TestMain(m *testing.M) {
	flag.Parse()
	o, ok := worker.ReadOrders()
	if !ok {
		os.Exit(m.Run())
	}
	connector, extra := connect, []worker.Turn{runJob, ownShards}
	if o.Broken {
		connector = connectBroken
	}
	if o.Plain {
		extra = nil
	}
	if err := worker.Work(o, connector, extra...); err != nil {
		log.Fatal(err)
	}
}

func connectBroken(o worker.Orders, link *faultproxy.Link) (backend.Backend, error) {
	b, err := connect(o, link)
	return brokenBackend{b}, err
}

type brokenBackend struct{ backend.Backend }

func (b brokenBackend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := b.Backend.Open(ctx, cfg)
	return brokenSession{s}, err
}

type brokenSession struct{ backend.Session }

func (brokenSession) Wait(_ context.Context, c backend.Claim) (int64, error) { return c.Seq, nil }
