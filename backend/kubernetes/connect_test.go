package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver"
)

var verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete"}

// kubeconfig has contexts named as kubeadm and EKS name them. Its current one uses the shipped Role.
func (c cluster) kubeconfig(t *testing.T, wideToken string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: shop
clusters:
- {name: test, cluster: {server: "https://%s", certificate-authority: %q}}
- {name: untrusted, cluster: {server: "https://%[1]s", certificate-authority: %[3]q}}
users:
- {name: dsync, user: {tokenFile: %q}}
- {name: wide, user: {token: %q}}
- {name: stranger, user: {token: %q}}
contexts:
- {name: shop, context: {cluster: test, user: dsync, namespace: shop}}
- {name: wide, context: {cluster: test, user: wide}}
- {name: kubernetes-admin@kubernetes, context: {cluster: test, user: wide, namespace: depot}}
- {name: "arn:aws:eks:eu-west-1:1:cluster/Depot", context: {cluster: test, user: wide, namespace: depot}}
- {name: stranger, context: {cluster: test, user: stranger, namespace: shop}}
- {name: untrusted, context: {cluster: untrusted, user: dsync, namespace: shop}}
`, c.Addr, c.CA, testserver.NewCerts(t).CA, c.TokenFile, wideToken, storetest.Secret)
}

func (c cluster) testURLs(t *testing.T) {
	c.Must(http.MethodPost, "/api/v1/namespaces", "metadata: {name: depot}")
	path := isolate(t, c.kubeconfig(t, c.account("wide", "Cluster", verbs...)))
	holds := func(url, namespace, name string) {
		t.Helper()
		client := storetest.Open(t, url, dsync.WithOwner("typist"))
		l := lock(t, client, "Jobs/nightly")
		list := c.Must(http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/"+namespace+"/leases", "")
		if !strings.Contains(list, `"name":"`+name) {
			t.Errorf("%s made no Lease %s in the namespace %s", url, name, namespace)
		}
		storetest.Check(t, errors.Join(l.Release(), client.Close()))
	}
	const key = "dsync.key.dsync.jobs-nightly."
	for url, namespace := range map[string]string{
		"kubernetes://": "shop", "kubernetes:///": "shop", "KUBERNETES://SHOP": "shop", "kubernetes://shop/": "shop", "kubernetes:///shop": "shop",
		"kubernetes://?context=wide":                                  "default",
		"kubernetes://depot/?context=wide":                            "depot",
		"kubernetes://?context=kubernetes-admin@kubernetes":           "depot",
		"kubernetes://shop?context=kubernetes-admin%40kubernetes":     "shop",
		"kubernetes://?context=arn:aws:eks:eu-west-1:1:cluster/Depot": "depot",
	} {
		holds(url, namespace, key)
	}
	holds("kubernetes://?lease.Jobs/nightly=old-lock", "shop", `old-lock"`)

	for url, advice := range map[string]string{
		"kubernetes://nowhere?context=wide":                   `"nowhere" not found`,
		"kubernetes://nowhere":                                "bind a Role in the namespace nowhere",
		"kubernetes://?context=stranger":                      "Unauthorized",
		"kubernetes://?context=untrusted":                     "certificate",
		"kubernetes://?context=absent":                        "absent",
		"kubernetes://?context=":                              "context is empty",
		"kubernetes://?kubeconfig=":                           "kubeconfig is empty",
		"kubernetes://?kubeconfig=" + path + ".absent":        "no such file",
		"kubernetes://?namespace=shop":                        "a namespace goes after the //",
		"kubernetes://?token=" + storetest.Secret:             "unknown option",
		"kubernetes://" + c.Addr:                              "kubernetes://NAMESPACE",
		"kubernetes://app:" + storetest.Secret + "@shop":      "kubernetes://NAMESPACE",
		"kubernetes://shop/locks":                             "not the name of a Kubernetes namespace",
		"kubernetes://my_shop":                                "not the name of a Kubernetes namespace",
		"kubernetes://?lease.scheduler=Old_Lock":              "not the name of a Lease",
		"kubernetes://?lease.=old-lock":                       "needs a key",
		"kubernetes://?lease.a=old-lock&lease.b=old-lock":     "two keys",
		"kubernetes://?lease.a=old-lock&lease.a=another-lock": "more than once",
	} {
		storetest.Refused(t, url, advice)
	}

	empty := isolate(t, "")
	holds("kubernetes://?kubeconfig="+path, "shop", key)
	storetest.Refused(t, "kubernetes://", "no service account and no kubeconfig")
	storetest.Check(t, os.Remove(empty))
	storetest.Refused(t, "kubernetes://", "no service account and no kubeconfig")
	storetest.Refused(t, "kubernetes://shop", "no service account and no kubeconfig")
}

func TestANilConfigIsNamed(t *testing.T) {
	err := newClient(t, newBackend(t, nil)).Ping(t.Context())
	if err == nil || errors.Is(err, dsync.ErrUnavailable) || !strings.Contains(err.Error(), "rest.InClusterConfig") {
		t.Errorf("got %v, want advice and no ErrUnavailable", err)
	}
}

// testMissingVerbs also shows that the shipped Role has no verb to spare.
func (c cluster) testMissingVerbs(t *testing.T) {
	for i, verb := range verbs {
		t.Run(verb, func(t *testing.T) {
			config := c.config()
			config.BearerTokenFile, config.BearerToken = "", c.account("no-"+verb, "", slices.Delete(slices.Clone(verbs), i, i+1)...)
			client := newClient(t, newBackend(t, config, kubernetes.WithLease("pinned", "pinned-"+verb)))
			lock(t, c.client(t), "busy")
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			var err error
			switch verb {
			case "get":
				_, err = client.Inspect(ctx, "busy")
			case "list":
				for _, err = range client.Keys(ctx, "") {
					break
				}
			case "watch", "create", "update":
				_, err = dsync.NewMutex(client, "busy").Acquire(ctx)
			case "patch":
				c.Create("apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: pinned-patch}")
				_, err = dsync.NewMutex(client, "pinned").Acquire(ctx)
			case "delete":
				err = lock(t, client, "free").Release()
			}
			for _, want := range []string{"missing permission to " + verb + " leases", "namespace shop", "Role dsync in deploy/kubernetes/rbac.yaml"} {
				if err == nil || ctx.Err() != nil || errors.Is(err, dsync.ErrUnavailable) || !strings.Contains(err.Error(), want) {
					t.Fatalf("got %v, want %q at once and no ErrUnavailable", err, want)
				}
			}
		})
	}
}
