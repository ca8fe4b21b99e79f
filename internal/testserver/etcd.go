package testserver

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"time"
)

var (
	etcdServer = program{name: "etcd", debian: "etcd-server", env: "DSYNC_ETCD"}
	etcdctl    = program{name: "etcdctl", debian: "etcd-client", env: "DSYNC_ETCDCTL"}
)

// Etcd starts an etcd server that grants leases as short as a second. Extra
// arguments come last on its command line, so they override the defaults.
// DSYNC_ETCD names an executable to run in place of etcd.
func Etcd(t T, extraArgs ...string) *Server {
	t.Helper()
	return startEtcd(t, "http", extraArgs)
}

// EtcdTLS is like Etcd, but the server speaks only TLS and demands a client
// certificate. Its URL has no TLS parameters: add [Certs.Query].
func EtcdTLS(t T, certs Certs, extraArgs ...string) *Server {
	t.Helper()
	return startEtcd(t, "https", append([]string{
		"--cert-file", certs.ServerCert, "--key-file", certs.ServerKey,
		"--trusted-ca-file", certs.CA, "--client-cert-auth",
	}, extraArgs...))
}

// Etcdctl returns the command that runs etcdctl on s.
func Etcdctl(t T, s *Server, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(etcdctl.find(t), append([]string{"--endpoints", s.Addr}, args...)...)
}

func startEtcd(t T, scheme string, extraArgs []string) *Server {
	t.Helper()
	peer := "http://" + loopback(FreePort(t))
	s := newEtcd(t, scheme, nil, append([]string{
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}, extraArgs...))
	s.Start()
	return s
}

// newEtcd returns a server that has not been started.
func newEtcd(t T, scheme string, env, extraArgs []string) *Server {
	t.Helper()
	path, addr := etcdServer.find(t), loopback(FreePort(t))
	monitor := "http://" + loopback(FreePort(t)) // plain even if clients need TLS
	args := append([]string{
		"--data-dir", "data", "--logger", "zap", "--log-level", "warn", "--listen-metrics-urls", monitor,
		"--listen-client-urls", scheme + "://" + addr, "--advertise-client-urls", scheme + "://" + addr,
		// The shortest lease is one and a half election timeouts, rounded up.
		"--heartbeat-interval", "50", "--election-timeout", "600",
	}, extraArgs...)
	return &Server{
		Addr: addr,
		URL:  "etcd://" + addr,
		t:    t,
		dir:  t.TempDir(),
		command: func() *exec.Cmd {
			cmd := exec.Command(path, args...)
			cmd.Env = append(os.Environ(), env...)
			return cmd
		},
		probe: func() error {
			_, err := httpGet(monitor + "/health")
			return err
		},
		metrics: func() (string, error) { return httpGet(monitor + "/metrics") },
	}
}

func httpGet(url string) (string, error) {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, reply.Status, body)
	}
	return string(body), err
}
