package dsync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
)

func ExampleGroup() {
	ctx := context.Background()
	client, _ := dsync.NewClient(memory.New())
	defer client.Close()

	peers := dsync.NewGroup(client, "cache")
	for _, addr := range []string{"10.0.0.1", "10.0.0.2"} {
		me, err := peers.Join(ctx, addr)
		if err != nil {
			panic(err)
		}
		defer func() { _ = me.Release() }() // leaves the group
	}
	members, err := peers.Members(ctx)
	if err != nil {
		panic(err)
	}
	for _, m := range members {
		fmt.Println(m.Value)
	}
	// Output:
	// 10.0.0.1
	// 10.0.0.2
}

func ExampleShards() {
	client, _ := dsync.NewClient(memory.New())
	defer client.Close()

	// A lone worker gets every shard. Others that call Run would take their share.
	ctx, stop := context.WithCancel(context.Background())
	started := make(chan int)
	go func() {
		defer stop()
		got := []int{<-started, <-started, <-started}
		slices.Sort(got)
		fmt.Println("working on", got)
	}()
	shards := dsync.NewShards(client, "billing", 3)
	err := shards.Run(ctx, func(ctx context.Context, shard int, _ *dsync.Lease) error {
		started <- shard
		<-ctx.Done() // work until the shard moves, or the worker stops
		return nil
	})
	fmt.Println(errors.Is(err, context.Canceled))
	// Output:
	// working on [0 1 2]
	// true
}

func ExampleWithPriority() {
	ctx := context.Background()
	client, _ := dsync.NewClient(memory.New())
	defer client.Close()

	standby, err := dsync.NewElection(client, "scheduler", dsync.WithPriority(1)).Campaign(ctx, "zone-b")
	if err != nil {
		panic(err)
	}
	go func() {
		defer func() { _ = standby.Release() }()
		<-standby.Context().Done()
		fmt.Println("zone-b is preempted:", errors.Is(standby.Err(), dsync.ErrPreempted))
	}()
	err = dsync.NewElection(client, "scheduler", dsync.WithPriority(2)).Run(ctx, "zone-a", func(context.Context, *dsync.Lease) error {
		fmt.Println("zone-a leads")
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// zone-b is preempted: true
	// zone-a leads
}

func ExampleLease_SetValue() {
	ctx := context.Background()
	client, _ := dsync.NewClient(memory.New())
	defer client.Close()

	election := dsync.NewElection(client, "scheduler")
	err := election.Run(ctx, "starting", func(ctx context.Context, lease *dsync.Lease) error {
		if err := lease.SetValue(ctx, "10.0.0.7:8443"); err != nil {
			return err
		}
		leader, err := election.Leader(ctx)
		fmt.Println(leader.Value, leader.Token == lease.Token())
		return err
	})
	if err != nil {
		panic(err)
	}
	// Output: 10.0.0.7:8443 true
}

func ExampleWithMaxHold() {
	client, _ := dsync.NewClient(memory.New())
	defer client.Close()

	export := dsync.NewMutex(client, "export", dsync.WithMaxHold(10*time.Millisecond))
	err := export.Do(context.Background(), func(ctx context.Context, _ *dsync.Lease) error {
		<-ctx.Done() // the work hangs
		return nil
	})
	fmt.Println(errors.Is(err, dsync.ErrLost))
	// Output: true
}

func ExampleElection() {
	ctx := context.Background()
	client, err := dsync.Open(ctx, "mem://example")
	if err != nil {
		panic(err)
	}
	defer client.Close()

	election := dsync.NewElection(client, "scheduler")
	err = election.Run(ctx, "node-1", func(ctx context.Context, _ *dsync.Lease) error {
		// A real leader works here until ctx ends.
		leader, err := election.Leader(ctx)
		if err != nil {
			return err
		}
		fmt.Println(leader.Value, "leads")
		return nil
	})
	if err != nil {
		panic(err)
	}
	if _, err := election.Leader(ctx); errors.Is(err, dsync.ErrNoLeader) {
		fmt.Println("nobody leads")
	}
	// Output:
	// node-1 leads
	// nobody leads
}

// A follower finds the leader's address, to forward writes to it.
func ExampleLeader() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New(), dsync.WithOwner("db-1"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	election := dsync.NewElection(client, "primary")
	lease, err := election.Campaign(ctx, "10.0.0.7:5432")
	if err != nil {
		panic(err)
	}
	defer func() { _ = lease.Release() }()

	leader, err := election.Leader(ctx) // on any replica
	if err != nil {
		panic(err)
	}
	fmt.Println("forward to", leader.Owner, "at", leader.Value)
	// Output: forward to db-1 at 10.0.0.7:5432
}

// A member publishes its state as its value, and a load balancer reads it.
func ExampleMember() {
	ctx := context.Background()
	client, err := dsync.NewClient(memory.New(), dsync.WithOwner("web-1"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	servers := dsync.NewGroup(client, "web")
	me, err := servers.Join(ctx, "ready")
	if err != nil {
		panic(err)
	}
	defer func() { _ = me.Release() }()
	if err := me.SetValue(ctx, "draining"); err != nil {
		panic(err)
	}

	members, err := servers.Members(ctx)
	if err != nil {
		panic(err)
	}
	for _, m := range members {
		fmt.Println(m.Owner, "is", m.Value)
	}
	// Output: web-1 is draining
}
