//go:build unix

package main_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testsqlite"
)

// listed returns what a command prints with --json.
func listed[R any](s shell, args ...string) (rows []R) {
	s.Helper()
	text := s.start(append(args, "--json")...).exits(0, "").stdout.String()
	storetest.Check(s.T, json.Unmarshal([]byte(text), &rows))
	if rows == nil || strings.ContainsAny(text, "\x1b\u009b") {
		s.Errorf("the JSON is %q", text)
	}
	return rows
}

func TestMembers(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		s.start("members", "g").exits(0, `group "g" has no member in namespace "dsync"`).shows(`^OWNER +TOKEN +VALUE\n$`)
		watcher := s.start("members", "g", "--watch", "--interval", "50ms", "--json").prints("[]\n")
		want := []dsync.Member{{Owner: "web\x1b[2J", Value: "\u009b31m"}, {Owner: "api", Value: "10.0.0.2:80"}}
		for i, m := range want {
			l, err := dsync.NewGroup(storetest.Open(s.T, s.url, dsync.WithOwner(m.Owner)), "g").Join(s.Context(), m.Value)
			storetest.Check(s.T, err)
			s.Cleanup(func() { _ = l.Release() })
			want[i].Token = l.Token()
		}
		watcher.prints("10.0.0.2:80")
		s.start("members", "g").exits(0, "").
			shows(fmt.Sprintf(`^OWNER.*\n"web\\x1b\[2J" +%d +"\\u009b31m"\napi +%d +10.0.0.2:80\n$`, want[0].Token, want[1].Token))
		if got := listed[dsync.Member](s, "members", "g"); !slices.Equal(got, want) {
			s.Errorf("the members are %#v, want %#v", got, want)
		}
	})
}

func TestShardsFindsTheCountAndTheOwners(t *testing.T) {
	t.Parallel()
	type row struct {
		Shard        int
		State, Owner string
		Token        dsync.Token
	}
	const owner = "web\x1b[2J\u009b"
	s := shell{t, testsqlite.New(t).URL, t.TempDir()}
	s.start("shards", "k").exits(0, `key "k" have no worker in namespace "dsync"`).shows(`^SHARD +STATE +OWNER +TOKEN\n$`)
	s.start("shards", "-n", "1", "k").exits(0, "no worker").shows(`^SHARD.*\n0 +vacant +- +-\n$`)
	s.start("shards", "").exits(64, "bytes")
	s.start("shards", "--count", "0", "k").exits(64, "from 1 to 4096")
	watcher := s.start("shards", "k", "--watch", "--interval", "50ms", "--json").prints("[]\n")

	shards, started := dsync.NewShards(storetest.Open(t, s.url, dsync.WithOwner(owner)), "k", 2), make(chan row, 2)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		err := shards.Run(ctx, func(ctx context.Context, shard int, l *dsync.Lease) error {
			started <- row{shard, "held", owner, l.Token()}
			<-ctx.Done()
			return nil
		})
		if ctx.Err() == nil {
			t.Error(err)
		}
	})
	want := []row{2: {Shard: 2, State: "vacant"}}
	for range 2 {
		r := storetest.Receive(t, "the work to start", started)
		want[r.Shard] = r
	}
	watcher.prints(`"shard":1,"state":"held"`)
	s.start("shards", "k").exits(0, "").
		shows(fmt.Sprintf(`^SHARD.*\n0 +held +"web\\x1b\[2J\\u009b" +%d\n1 +held +\S+ +%d\n$`, want[0].Token, want[1].Token))
	s.start("evict", "k", want[0].Token.String()).exits(1, `"dsync ls dsync.shards/`)
	_, hint, _ := strings.Cut(s.start("ls", "k").exits(0, "names Shards").stderr.String(), `"dsync ls `)
	prefix, _, _ := strings.Cut(hint, `"`)
	s.start("ls", prefix).exits(0, "").shows(`/1 +held`)
	s.start("shards", "--count", "3", "k").exits(0, "the workers have 2 shards, not 3")
	if got := listed[row](s, "shards", "--count", "3", "k"); !slices.Equal(got, want) {
		t.Errorf("the shards are %#v, want %#v", got, want)
	}
}
