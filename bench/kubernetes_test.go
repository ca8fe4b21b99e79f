package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

// This is a rolling deploy from client-go's leaderelection to dsync and back, on one Lease.
func TestPinnedElectionSharesALeaseWithClientGo(t *testing.T) {
	t.Parallel()
	const lease, patience = 3 * time.Second, 15 * time.Second
	cluster := testkubernetes.Start(t)
	cluster.Create("apiVersion: coordination.k8s.io/v1\nkind: Lease\n" +
		"metadata: {name: controller, labels: {team: shop}, annotations: {example.com/note: keep}}")
	o := &office{name: "controller"}

	var live []*replica
	var started int
	// fill starts replicas until each library has two.
	fill := func(libraries ...*library) {
		for _, l := range libraries {
			for len(slices.DeleteFunc(slices.Clone(live), func(r *replica) bool { return r.library != l })) < 2 {
				started++
				r := l.start(cluster, fmt.Sprintf("replica-%02d", started), lease, o)
				t.Cleanup(r.stop)
				live = append(live, r)
			}
		}
	}
	end := func(r *replica, crash bool) {
		live = slices.DeleteFunc(live, func(other *replica) bool { return other == r })
		if crash {
			r.cut() // it goes on leading until its library tells it to stop
		} else {
			r.stop()
		}
	}
	await := func(number int) term {
		t.Helper()
		now, err := o.await(number, patience)
		if err != nil {
			t.Fatalf("in term %d: %v", number, err)
		}
		return now
	}
	// settle brings all four candidates back, and checks what they and the Lease say of the term.
	settle := func(now term, hold time.Duration) {
		t.Helper()
		fill(clientGo, dsyncPinned)
		time.Sleep(hold)
		await(now.number)
		for _, r := range live {
			for giveUp := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
				seen, err := r.sees()
				// In the Lease, dsync follows its owner's name with a mark.
				marked := r.library == clientGo && now.leader.library == dsyncPinned
				if err == nil && (seen == now.leader.name || marked && strings.HasPrefix(seen, now.leader.name+"_dsync_")) {
					break
				}
				if time.Now().After(giveUp) {
					t.Fatalf("%s (%s) sees the leader %q, %v; want %s", r.name, r.library.name, seen, err, now.leader.name)
				}
			}
		}
		var stored meta.PartialObjectMetadata
		if err := json.Unmarshal([]byte(cluster.Must(http.MethodGet, testkubernetes.Leases+"/"+o.name, "")), &stored); err != nil {
			t.Fatal(err)
		}
		if len(stored.Labels) != 1 || stored.Labels["team"] != "shop" || len(stored.Annotations) != 1 || stored.Annotations["example.com/note"] != "keep" {
			t.Fatalf("under %s the Lease has the labels %v and the annotations %v", now.leader.library.name, stored.Labels, stored.Annotations)
		}
		await(now.number)
	}

	const brief, long = lease / 10, lease * 4 / 3 // the long hold shows that each library respects the other's renewals
	fill(clientGo)
	now := await(1)
	settle(now, long)
	for _, step := range []struct {
		crash bool
		to    *library // nil lets all three others compete
		hold  time.Duration
	}{
		{false, dsyncPinned, long},
		{false, clientGo, brief},
		{true, dsyncPinned, brief},
		{true, clientGo, brief},
		{false, nil, brief},
		{false, nil, brief},
	} {
		old := now.leader
		for _, r := range slices.Clone(live) {
			if step.to != nil && r != old && r.library != step.to {
				end(r, false)
			}
		}
		began := time.Now()
		end(old, step.crash)
		now = await(now.number + 1)
		took := now.began.Sub(began)
		t.Logf("from %s to %s in %v (crash: %t)", old.library.name, now.leader.library.name, took.Round(time.Millisecond), step.crash)
		if step.to != nil && now.leader.library != step.to {
			t.Fatalf("%s leads; want %s", now.leader.library.name, step.to.name)
		}
		if !step.crash && took > lease*2/3 {
			t.Errorf("a clean hand-over took %v, as if the Lease had been left to expire", took)
		}
		settle(now, step.hold)
	}
}
