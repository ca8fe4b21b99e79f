// Package testkubernetes runs a Kubernetes API server, on an etcd of its own, for tests and benchmarks.
package testkubernetes

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/dsync-go/dsync/internal/testserver"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

// Namespace is where the shipped Role is applied.
const Namespace = "shop"

const adminToken = "admin-token"

var apiServer = testserver.Program{Name: "kube-apiserver", Env: "DSYNC_KUBE_APISERVER"}

// A Cluster is an API server whose URL logs in as a service account that has only the shipped Role.
type Cluster struct {
	*testserver.Server
	CA        string // the file of the authority that signed the server's certificate
	TokenFile string // holds the service account's token

	t      testserver.T
	admin  *http.Client
	tokens int // how many have been issued
}

// Start starts a cluster. DSYNC_KUBE_APISERVER names the executable, and make test sets it where it can.
// Without it a missing server skips the test, whatever DSYNC_REQUIRE_SERVERS says, since Debian has no package.
func Start(t testserver.T, extraArgs ...string) *Cluster {
	t.Helper()
	if _, err := exec.LookPath(apiServer.Name); err != nil && os.Getenv(apiServer.Env) == "" {
		t.Skipf("testserver: kube-apiserver not found: run make test with micromamba on the PATH, or set %s", apiServer.Env)
	}
	path, etcd := apiServer.Find(t), testetcd.Start(t)
	certs, dir, addr := testserver.NewCerts(t), t.TempDir(), testserver.Loopback(testserver.FreePort(t))
	c := &Cluster{CA: certs.CA, TokenFile: filepath.Join(dir, "token"), t: t, admin: adminClient(t, certs.CA)}
	testserver.WriteFile(t, filepath.Join(dir, "users.csv"), []byte(adminToken+",admin,admin,system:masters\n"))
	_, port, _ := net.SplitHostPort(addr)
	args := append([]string{
		"--etcd-servers=http://" + etcd.Addr, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--tls-cert-file=" + certs.ServerCert, "--tls-private-key-file=" + certs.ServerKey, "--cert-dir=.",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file=users.csv", "--authorization-mode=RBAC", "--service-account-issuer=https://" + addr,
		"--service-account-key-file=" + certs.ClientCert, "--service-account-signing-key-file=" + certs.ClientKey,
	}, extraArgs...)
	c.Server = testserver.New(t, testserver.Spec{
		Addr:    addr,
		Dir:     dir,
		Command: func() *exec.Cmd { return exec.Command(path, args...) },
		Probe: func() error {
			_, err := c.Request(http.MethodGet, "/readyz", "")
			return err
		},
		Metrics: func() (string, error) { return c.Request(http.MethodGet, "/metrics", "") },
	})
	c.Start()
	c.Must(http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+Namespace+"}")
	c.Apply("rbac.yaml")
	c.RotateToken()
	c.URL = c.URLThrough(addr)
	c.Await("the Role to take effect", func() bool { return c.Allowed("dsync", "delete") })
	return c
}

func adminClient(t testserver.T, caFile string) *http.Client {
	pem, err := os.ReadFile(caFile)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(pem) {
		t.Fatalf("testserver: cannot read %s: %v", caFile, err)
	}
	return &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
	}}
}

// URLThrough returns a URL for dsync.Open that reaches the server at another address, such as a proxy's.
func (c *Cluster) URLThrough(addr string) string {
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	testserver.WriteFile(c.t, path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: dsync, user: {tokenFile: %q}}]
contexts: [{name: test, context: {cluster: test, user: dsync, namespace: %s}}]
`, "https://"+addr, c.CA, c.TokenFile, Namespace))
	return "kubernetes://?kubeconfig=" + url.QueryEscape(path)
}

// Request makes a request as the cluster's administrator. The body is YAML.
func (c *Cluster) Request(method, path, body string) (string, error) {
	return c.request(method, path, body, adminToken, "application/json")
}

// Table returns the table that kubectl get asks for, in JSON.
func (c *Cluster) Table(path string) (string, error) {
	return c.request(http.MethodGet, path, "", adminToken, "application/json;as=Table;g=meta.k8s.io;v=v1")
}

// Refuses reports whether the server takes a token for invalid.
func (c *Cluster) Refuses(token string) bool {
	reply, _ := c.request(http.MethodGet, "/version", "", token, "application/json")
	return strings.Contains(reply, `"reason":"Unauthorized"`)
}

func (c *Cluster) request(method, path, body, token, accept string) (string, error) {
	req, err := http.NewRequest(method, "https://"+c.Addr+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Accept", accept)
	req.Header.Set("Content-Type", "application/yaml")
	resp, err := c.admin.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, bytes.TrimSpace(reply))
	}
	return string(reply), err
}

// Must is like Request, but ends the test if the request fails.
func (c *Cluster) Must(method, path, body string) string {
	c.t.Helper()
	reply, err := c.Request(method, path, body)
	if err != nil {
		c.t.Fatalf("testserver: %v", err)
	}
	return reply
}

// Leases is the path of the Leases in [Namespace].
const Leases = "/apis/coordination.k8s.io/v1/namespaces/" + Namespace + "/leases"

var typeFields = regexp.MustCompile(`(?m)^apiVersion: (.+)\nkind: (.+)$`)

// Apply creates the objects in one of the shipped manifests.
func (c *Cluster) Apply(name string) {
	c.t.Helper()
	_, source, _, _ := runtime.Caller(0)
	manifest, err := os.ReadFile(filepath.Join(filepath.Dir(source), "../../../deploy/kubernetes", name))
	if err != nil {
		c.t.Fatalf("testserver: %v", err)
	}
	for object := range strings.SplitSeq(string(manifest), "\n---\n") {
		c.Create(object)
	}
}

// Create creates an object in [Namespace]. Its YAML has apiVersion and then kind, each on a line.
func (c *Cluster) Create(object string) {
	c.t.Helper()
	fields := typeFields.FindStringSubmatch(object)
	group := "/apis/" + fields[1]
	if fields[1] == "v1" {
		group = "/api/v1"
	}
	c.Must(http.MethodPost, group+"/namespaces/"+Namespace+"/"+strings.ToLower(fields[2])+"s?fieldValidation=Strict", object)
}

// Token returns a new token of a service account. If secret is not empty, the token is valid only while that Secret exists.
func (c *Cluster) Token(account, secret string) string {
	c.t.Helper()
	spec := "spec: {expirationSeconds: 86400}"
	if secret != "" {
		spec = "spec: {expirationSeconds: 86400, boundObjectRef: {apiVersion: v1, kind: Secret, name: " + secret + "}}"
	}
	var reply struct{ Status struct{ Token string } }
	text := c.Must(http.MethodPost, "/api/v1/namespaces/"+Namespace+"/serviceaccounts/"+account+"/token", spec)
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		c.t.Fatalf("testserver: %v", err)
	}
	return reply.Status.Token
}

// RotateToken replaces the token in TokenFile, as a kubelet does, and revokes the old one.
// The server remembers for 10 s that a token was valid.
func (c *Cluster) RotateToken() {
	c.t.Helper()
	c.tokens++
	secret := fmt.Sprint("token-", c.tokens)
	c.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: " + secret + "}")
	testserver.WriteFile(c.t, c.TokenFile+".new", []byte(c.Token("dsync", secret)))
	if err := os.Rename(c.TokenFile+".new", c.TokenFile); err != nil {
		c.t.Fatalf("testserver: %v", err)
	}
	if c.tokens > 1 {
		c.Must(http.MethodDelete, fmt.Sprint("/api/v1/namespaces/", Namespace, "/secrets/token-", c.tokens-1), "")
	}
}

// Allowed reports whether a service account may use a verb on Leases.
func (c *Cluster) Allowed(account, verb string) bool {
	c.t.Helper()
	return strings.Contains(c.Must(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
		"spec: {user: 'system:serviceaccount:%s:%s', resourceAttributes: {namespace: %[1]s, group: coordination.k8s.io, resource: leases, verb: %[3]s}}",
		Namespace, account, verb)), `"allowed":true`)
}

// Await returns once done does, or ends the test.
func (c *Cluster) Await(what string, done func() bool) {
	c.t.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > testserver.StartTimeout {
			c.t.Fatalf("testserver: timed out waiting for %s", what)
		}
	}
}
