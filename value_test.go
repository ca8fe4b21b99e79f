package dsync_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/memory"
)

// farEdits is a store whose requests to change a value take 300 ms.
type farEdits struct{ backend.Backend }

type farEditor struct {
	backend.Session
	editor backend.Editor
}

func (b farEdits) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := b.Backend.Open(ctx, cfg)
	return farEditor{s, s.(backend.Editor)}, err
}

func (s farEditor) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	time.Sleep(150 * time.Millisecond)
	defer time.Sleep(150 * time.Millisecond)
	return s.editor.Stamp(ctx, r)
}

func (s farEditor) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	time.Sleep(150 * time.Millisecond)
	defer time.Sleep(150 * time.Millisecond)
	return s.editor.SetValue(ctx, c, stamp)
}

func TestOverlappingEditsDoNotHoldEachOtherUp(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		election := dsync.NewElection(connect(t, farEdits{memory.New()}), "k")
		l, err := election.Campaign(t.Context(), "first")
		is(t, err, nil)
		var edits sync.WaitGroup
		for i := range 10 {
			edits.Go(func() {
				if err := l.SetValue(t.Context(), strconv.Itoa(i)); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		edits.Wait()
		if leader, err := election.Leader(t.Context()); err != nil || leader.Value != "9" {
			t.Errorf("the leader is %+v, %v", leader, err)
		}
		is(t, l.Release(), nil)
	})
}
