// Package testredis runs Redis servers for tests and benchmarks.
package testredis

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/internal/testserver"
)

var redisServer = testserver.Program{Name: "redis-server", Debian: "redis-server", Env: "DSYNC_REDIS_SERVER"}

// A Server is a Redis server that a test can send commands to.
type Server struct {
	*testserver.Server
	t testserver.T
}

// Start starts a Redis server without persistence. Extra arguments come last on
// its command line, so they override the defaults. DSYNC_REDIS_SERVER names an
// executable to run in place of redis-server, such as Valkey's.
func Start(t testserver.T, extraArgs ...string) *Server {
	t.Helper()
	return startRedis(t, "", extraArgs...)
}

// StartTLS is like Start, but its URL speaks only TLS and demands a client
// certificate. The URL has no TLS parameters: add [testserver.Certs.Query].
func StartTLS(t testserver.T, certs testserver.Certs, extraArgs ...string) *Server {
	t.Helper()
	port := testserver.FreePort(t)
	s := Start(t, append([]string{
		"--tls-port", strconv.Itoa(port), "--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA,
	}, extraArgs...)...)
	s.URL = "rediss://" + testserver.Loopback(port)
	return s
}

// startRedis gives the server a file that begins as config, and that it may rewrite.
func startRedis(t testserver.T, config string, extraArgs ...string) *Server {
	t.Helper()
	path, port, dir := redisServer.Find(t), testserver.FreePort(t), t.TempDir()
	testserver.WriteFile(t, dir+"/redis.conf", []byte(config))
	args := slices.Concat([]string{dir + "/redis.conf", "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no"}, extraArgs)
	addr, s := testserver.Loopback(port), &Server{t: t}
	s.Server = testserver.New(t, testserver.Spec{
		Addr: addr, URL: "redis://" + addr, Dir: dir,
		Command: func() *exec.Cmd { return exec.Command(path, args...) },
		Probe:   s.ping,
	})
	s.Start()
	return s
}

func (s *Server) ping() error {
	_, err := s.tryCommand("PING")
	if err != nil && strings.Contains(err.Error(), "NOAUTH") { // it is up, then
		return nil
	}
	return err
}

// Command sends a command to the server, and returns the strings and numbers
// in its reply.
func (s *Server) Command(words ...string) []string {
	s.t.Helper()
	reply, err := s.tryCommand(words...)
	if err != nil {
		s.t.Fatalf("testserver: %q on %s: %v", words, s.Addr, err)
	}
	return reply
}

// Stat returns the number after name in INFO, or 0.
func (s *Server) Stat(name string) int {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.Command("INFO", "everything")[0], "\n"+name)
	n, _ := strconv.Atoi(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))])
	return n
}

func (s *Server) tryCommand(words ...string) ([]string, error) {
	opt := rueidis.ClientOption{
		InitAddress: []string{s.Addr}, ForceSingleClient: true, AlwaysRESP2: true, DisableCache: true, DisableRetry: true,
		ReadBufferEachConn: 4 << 10, WriteBufferEachConn: 4 << 10, RingScaleEachConn: 2, PipelineMultiplex: -1,
	}
	opt.Dialer.Timeout = time.Second
	client, err := rueidis.NewClient(opt)
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	reply, err := client.Do(ctx, client.B().Arbitrary(words...).Build()).ToMessage()
	if rueidis.IsRedisNil(err) {
		return nil, nil
	}
	return flatten(reply), err
}

func flatten(m rueidis.RedisMessage) (texts []string) {
	if items, err := m.ToArray(); err == nil {
		for _, item := range items {
			texts = append(texts, flatten(item)...)
		}
		return texts
	}
	value, _ := m.ToAny()
	return []string{fmt.Sprint(value)}
}

// says reports whether the reply to a command contains text.
func (s *Server) says(text string, words ...string) bool {
	reply, _ := s.tryCommand(words...)
	return strings.Contains(strings.Join(reply, " "), text)
}
