package zookeeper_test

import (
	"strconv"
	"testing"

	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testzookeeper"
)

// An edit adds a child and deletes it. A reader that saw the child would take it for a holder.
func TestNoReaderSeesTheChildOfAnEdit(t *testing.T) {
	t.Parallel()
	server := testzookeeper.Start(t)
	raw, l := nativeClient(t, server), storetest.Member(t, server.URL)
	edited := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			err = l.SetValue(t.Context(), strconv.Itoa(i))
		}
		edited <- err
	}()
	for len(edited) == 0 {
		if names, _, err := raw.Children("/dsync/group"); len(names) != 1 {
			t.Errorf("the group is %q (%v)", names, err)
			break
		}
	}
	storetest.Check(t, <-edited)
}
