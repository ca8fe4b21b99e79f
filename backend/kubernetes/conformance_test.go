package kubernetes_test

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/backend/backendtest"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

func configFor(c *testkubernetes.Cluster, addr string) *rest.Config {
	return &rest.Config{Host: "https://" + addr, BearerTokenFile: c.TokenFile, TLSClientConfig: rest.TLSClientConfig{CAFile: c.CA}}
}

func TestConformance(t *testing.T) {
	c := testkubernetes.Start(t)
	backendtest.Run(t, backendtest.Store{
		Connect: func(_ *testing.T, n backendtest.Network) backend.Backend {
			return kubernetes.New(configFor(c, n.Route(c.Addr)), testkubernetes.Namespace)
		},
		Edits:         true,
		WatchesGroups: true,
		ManyKeys:      500,
		Residue: func(t *testing.T, namespace string) int {
			list, err := c.Request(http.MethodGet, testkubernetes.Leases, "")
			if err != nil {
				t.Fatal(err)
			}
			return strings.Count(list, `"name":"dsync.key.`+strings.ToLower(namespace)+".") +
				strings.Count(list, `"name":"dsync.cell.`+strings.ToLower(namespace)+".")
		},
	})
}
