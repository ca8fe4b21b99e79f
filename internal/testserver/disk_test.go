package testserver_test

import (
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestStalledDiskHoldsUpAWrite(t *testing.T) {
	s := testredis.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	disk := s.AttachDisk()
	disk.Stall()
	written := make(chan struct{})
	go func() {
		defer close(written)
		s.Command("SET", "key", "value")
	}()
	storetest.Eventually(t, "a flush to be caught", func() bool { return disk.Caught() > 0 })
	select {
	case <-written:
		t.Error("the write was acknowledged during the stall")
	case <-time.After(100 * time.Millisecond):
	}
	disk.Resume()
	<-written
}
