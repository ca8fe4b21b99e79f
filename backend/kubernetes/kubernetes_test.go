package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

type cluster struct{ *testkubernetes.Cluster }

// TestOnOneServer holds every scenario that needs a server, since a start takes seconds.
func TestOnOneServer(t *testing.T) {
	c := cluster{testkubernetes.Start(t)}
	t.Run("URLs", c.testURLs)
	t.Run("MissingVerbs", c.testMissingVerbs)
	t.Run("Layout", c.testLayout)
	t.Run("DeletedByHand", c.testDeletedByHand)
	t.Run("RefusalCutShort", c.testRefusalCutShort)

	// These mostly wait, so run them all at once, whatever -parallel says.
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"RotatedToken": c.testRotatedToken, "DeadHolder": c.testDeadHolder, "ServerTime": c.testServerTime, "RetryAfter": c.testRetryAfter,
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()

	t.Run("Pause", c.testPause)
	t.Run("Restart", c.testRestart)
}

// TestHeavyOnOneServer holds the scenarios that keep a core busy.
func TestHeavyOnOneServer(t *testing.T) {
	c := cluster{testkubernetes.Start(t)}
	t.Run("LongestQueue", c.testLongestQueue)
	t.Run("LargestRecord", c.testLargestRecord)
	t.Run("Deployment", c.testDeployment)
}

// isolate hides the machine's kubeconfig and service account, so that no URL leads to another host.
func isolate(t *testing.T, kubeconfig string) (path string) {
	home := t.TempDir()
	path = filepath.Join(home, "kubeconfig")
	testserver.WriteFile(t, path, []byte(kubeconfig))
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	return path
}

func (c cluster) config() *rest.Config { return configFor(c.Cluster, c.Addr) }

func newBackend(t *testing.T, config *rest.Config, opts ...kubernetes.Option) *kubernetes.Backend {
	b := kubernetes.New(config, testkubernetes.Namespace, opts...)
	t.Cleanup(func() { b.Close() })
	return b
}

// scope returns the test's own namespace of dsync, which keeps other tests' clients from clearing up in it.
func scope(t *testing.T) string { return strings.ToLower(filepath.Base(t.Name())) }

func newClient(t *testing.T, b *kubernetes.Backend, opts ...dsync.ClientOption) *dsync.Client {
	t.Helper()
	client, err := dsync.NewClient(b, append([]dsync.ClientOption{dsync.WithLogger(zap.NewNop()), dsync.WithNamespace(scope(t))}, opts...)...)
	storetest.Check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (c cluster) client(t *testing.T, opts ...dsync.ClientOption) *dsync.Client {
	t.Helper()
	return newClient(t, newBackend(t, c.config()), opts...)
}

// releaseAtEnd saves the second for which Close waits for a lease that is still held.
func releaseAtEnd(t *testing.T, l *dsync.Lease) {
	t.Cleanup(func() { _ = l.Release() }) // it may have been lost
}

func lock(t *testing.T, client *dsync.Client, key string) *dsync.Lease {
	t.Helper()
	l := storetest.Lock(t, client, key)
	releaseAtEnd(t, l)
	return l
}

// A storedLease is a Lease as the administrator reads it.
type storedLease struct {
	Metadata meta.ObjectMeta
	Spec     map[string]any
}

// lease returns the one Lease with that holder whose name starts with prefix.
func (c cluster) lease(t *testing.T, prefix, holder string) storedLease {
	t.Helper()
	text, err := c.Request(http.MethodGet, testkubernetes.Leases, "")
	storetest.Check(t, err)
	var list struct{ Items []storedLease }
	storetest.Check(t, json.Unmarshal([]byte(text), &list))
	var found []storedLease
	for _, l := range list.Items {
		if strings.HasPrefix(l.Metadata.Name, prefix) && l.Spec["holderIdentity"] == holder {
			found = append(found, l)
		}
	}
	if len(found) != 1 {
		t.Fatalf("%s holds %d Leases named %s*, want 1", holder, len(found), prefix)
	}
	return found[0]
}

// awaitRenewal returns the Lease of the owner's session once it has been written again.
func (c cluster) awaitRenewal(t *testing.T, owner string) (l storedLease) {
	t.Helper()
	before := c.lease(t, "dsync.session.", owner).Metadata
	c.Await(owner+" to renew", func() bool {
		text, err := c.Request(http.MethodGet, testkubernetes.Leases+"/"+before.Name, "")
		storetest.Check(t, err)
		storetest.Check(t, json.Unmarshal([]byte(text), &l))
		return l.Metadata.ResourceVersion != before.ResourceVersion
	})
	return l
}

// account makes a service account with those verbs on Leases, and returns its token.
// reach is "Cluster" for every namespace, or "" for one.
func (c cluster) account(name, reach string, verbs ...string) string {
	c.Create("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: " + name + "}")
	path := "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/role"
	if reach != "" {
		path = "/apis/rbac.authorization.k8s.io/v1/clusterrole"
	}
	c.Must(http.MethodPost, path+"s", fmt.Sprintf(
		"metadata: {name: %s}\nrules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [%s]}]", name, strings.Join(verbs, ",")))
	c.Must(http.MethodPost, path+"bindings", fmt.Sprintf(
		"metadata: {name: %s}\nroleRef: {kind: %sRole, name: %[1]s}\nsubjects: [{kind: ServiceAccount, name: %[1]s, namespace: shop}]", name, reach))
	c.Await("the Role to take effect", func() bool { return c.Allowed(name, verbs[0]) })
	return c.Token(name, "")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	storetest.Check(t, err)
	return string(text)
}
