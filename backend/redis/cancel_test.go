package redis_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

// A client that has made only one call at a time is not yet pipelining.
func TestAcquireReturnsPromptlyWhenABusyLinkFallsSilent(t *testing.T) {
	server, link := testredis.Start(t), faultproxy.New()
	t.Cleanup(link.Close)
	c := storetest.Open(t, "redis://"+link.Route(server.Addr))
	for range 100 {
		storetest.Check(t, storetest.Lock(t, c, "k").Release())
	}
	link.Drop()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	began := time.Now()
	_, err := dsync.NewMutex(c, "k").Acquire(ctx)
	if took := time.Since(began); took > 700*time.Millisecond || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the call returned %v after %v", err, took)
	}
	link.Heal()
	storetest.Check(t, storetest.Lock(t, c, "k").Release())
}
