package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

// testLayout spells out what is stored, since replicas of different versions share it.
func (c cluster) testLayout(t *testing.T) {
	client := c.client(t, dsync.WithOwner("pod-1"), dsync.WithTTL(time.Minute))
	leader, err := dsync.NewElection(client, "Jobs/nightly").Campaign(t.Context(), "v")
	storetest.Check(t, err)
	releaseAtEnd(t, leader)
	key, session := c.lease(t, "dsync.key.", "pod-1"), c.lease(t, "dsync.session.", "pod-1")
	varying := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d{13}\b`)
	counters := regexp.MustCompile(`("id":|"renewals":)\d+`)
	for want, l := range map[string]storedLease{
		`dsync.key.layout.jobs-nightly.7ee0f9dc8afad071d77d384c5f631651
map[app.kubernetes.io/managed-by:dsync dsync-go.github.io/keys-1dc5ae5b68174891b6aa9850aa05ee0d: dsync-go.github.io/session-ID: dsync-go.github.io/swept-1dc5ae5b68174891b6aa9850aa05ee0d:]
map[dsync-go.github.io/data:{"format":1,"key":"Sm9icy9uaWdodGx5","claims":[{"session":"ID","id":N,"weight":1,"limit":1,"since":TIME,"owner":"cG9kLTE=","value":"dg=="}]}]
map[holderIdentity:pod-1]`: key,
		`dsync.session.ID
map[app.kubernetes.io/managed-by:dsync dsync-go.github.io/session-ID: dsync-go.github.io/sessions-1dc5ae5b68174891b6aa9850aa05ee0d: dsync-go.github.io/swept-1dc5ae5b68174891b6aa9850aa05ee0d:]
map[dsync-go.github.io/data:{"format":1,"ttl":60000000000,"renewals":N}]
map[holderIdentity:pod-1 leaseDurationSeconds:60 renewTime:TIME]`: session,
	} {
		got := fmt.Sprintf("%s\n%v\n%v\n%v", l.Metadata.Name, l.Metadata.Labels, l.Metadata.Annotations, l.Spec)
		got = varying.ReplaceAllString(strings.ReplaceAll(got, strings.TrimPrefix(session.Metadata.Name, "dsync.session."), "ID"), "TIME")
		if got = counters.ReplaceAllString(got, "${1}N"); got != want {
			t.Errorf("the Lease is\n%s\nwant\n%s", got, want)
		}
	}

	text, err := c.Table(testkubernetes.Leases)
	storetest.Check(t, err)
	type row struct{ Cells []string }
	var table struct{ Rows []row }
	storetest.Check(t, json.Unmarshal([]byte(text), &table))
	if !slices.ContainsFunc(table.Rows, func(r row) bool {
		return strings.HasPrefix(r.Cells[0], "dsync.key.layout.jobs-nightly.") && r.Cells[1] == "pod-1"
	}) {
		t.Errorf("kubectl get leases would show %v", table.Rows)
	}
}

func (c cluster) testLongestQueue(t *testing.T) {
	s, err := newBackend(t, c.config()).Open(t.Context(), backend.Config{Namespace: scope(t), Owner: "worker-5d8f7c9b6d-x2x7k:1", TTL: time.Hour, Log: func(string) {}, Heard: func() {}})
	storetest.Check(t, err)
	defer s.Close()
	for value, longest := range map[string]int{"": record.MaxClaims, strings.Repeat("\xff", 4<<10): 43} {
		key := fmt.Sprint("k", len(value))
		enqueue := func(id int) error {
			_, _, err := s.Enqueue(t.Context(), backend.Claim{Ref: backend.Ref{Key: key, ID: uint64(id)}, Weight: 1, Limit: 1, Value: value})
			return err
		}
		var running sync.WaitGroup
		for i := range longest {
			running.Go(func() {
				if err := enqueue(i + 1); err != nil {
					t.Errorf("with values of %d bytes: %v", len(value), err)
				}
			})
		}
		running.Wait()
		if err := enqueue(longest + 1); !backend.IsPermanent(err) || !strings.Contains(err.Error(), "queue is full") {
			t.Errorf("claim %d with values of %d bytes: %v, want a full queue", longest+1, len(value), err)
		}
		storetest.Check(t, s.Remove(t.Context(), backend.Ref{Key: key, ID: 1}))
		entries, err := s.Queue(t.Context(), key)
		if err != nil || len(entries) != longest-1 || entries[0].Value != value {
			t.Errorf("read back %d claims of %d: %v", len(entries), longest-1, err)
		}
	}
}

// testLargestRecord stands for a full queue in which every claim has a session of its own.
func (c cluster) testLargestRecord(t *testing.T) {
	r := record.Record{Name: strings.Repeat("n", 253), Data: strings.Repeat(`"`, record.MaxData)}
	for i := range record.MaxClaims + 2 {
		r.Tags = append(r.Tags, fmt.Sprintf("%063d", i))
	}
	stored, err := newBackend(t, c.config()).Store().Put(t.Context(), r)
	if storetest.Check(t, err); stored.Data != r.Data || stored.Written.IsZero() {
		t.Errorf("stored %d bytes of %d, at %v", len(stored.Data), len(r.Data), stored.Written)
	}
}

// testDeployment runs the container's command as a kubelet would, with a kubeconfig for the service account.
func (c cluster) testDeployment(t *testing.T) {
	c.Apply("deployment.yaml")
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					ServiceAccountName string
					Containers         []struct {
						Command []string
						Env     []struct {
							Name, Value string
							ValueFrom   struct{ FieldRef struct{ FieldPath string } }
						}
					}
				}
			}
		}
	}
	storetest.Check(t, json.Unmarshal([]byte(c.Must(http.MethodGet, "/apis/apps/v1/namespaces/shop/deployments/worker", "")), &deployment))
	pod := deployment.Spec.Template.Spec
	if !c.Allowed(pod.ServiceAccountName, "update") {
		t.Errorf("the service account %q lacks the Role", pod.ServiceAccountName)
	}
	binary := filepath.Join(t.TempDir(), "dsync")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/dsync").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	isolate(t, c.kubeconfig(t, ""))
	line, env := strings.Join(pod.Containers[0].Command, " "), os.Environ()
	for _, v := range pod.Containers[0].Env {
		if v.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			v.Value = "worker-x2x7k"
		}
		line, env = strings.ReplaceAll(line, "$("+v.Name+")", v.Value), append(env, v.Name+"="+v.Value)
	}
	args := strings.Fields(line)
	if args[0] != "dsync" || args[len(args)-1] != "/worker" {
		t.Fatalf("the command is %q", args)
	}
	cmd := exec.CommandContext(t.Context(), binary, append(args[1:len(args)-1], binary, "leader", "worker")...)
	cmd.Env = env
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "worker-x2x7k") {
		t.Errorf("%s, with dsync leader as the worker: %v\n%s", line, err, out)
	}
}
