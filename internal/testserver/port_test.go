package testserver_test

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"sync"
	"testing"

	"github.com/dsync-go/dsync/internal/testserver"
)

func TestPortIsFreeWhileProcessesStart(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starting sync.WaitGroup
	defer starting.Wait()
	defer stop()
	for range 4 {
		starting.Go(func() {
			for exec.CommandContext(ctx, "true").Run() == nil {
			}
		})
	}
	for range 900 {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", testserver.FreePort(t)))
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
