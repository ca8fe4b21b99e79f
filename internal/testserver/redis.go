package testserver

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

var redisServer = program{name: "redis-server", debian: "redis-server", env: "DSYNC_REDIS_SERVER"}

// Redis starts a Redis server without persistence. Extra arguments come last on
// its command line, so they override the defaults. DSYNC_REDIS_SERVER names an
// executable to run in place of redis-server, such as Valkey's.
func Redis(t T, extraArgs ...string) *Server {
	t.Helper()
	return startRedis(t, "", extraArgs...)
}

// RedisTLS is like Redis, but its URL speaks only TLS and demands a client
// certificate. The URL has no TLS parameters: add [Certs.Query].
func RedisTLS(t T, certs Certs) *Server {
	t.Helper()
	port := FreePort(t)
	s := Redis(t, "--tls-port", strconv.Itoa(port), "--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA)
	s.URL = "rediss://" + loopback(port)
	return s
}

// startRedis gives the server a file that begins as config, and that it may rewrite.
func startRedis(t T, config string, extraArgs ...string) *Server {
	t.Helper()
	path, port, dir := redisServer.find(t), FreePort(t), t.TempDir()
	writeFile(t, dir+"/redis.conf", []byte(config))
	args := slices.Concat([]string{dir + "/redis.conf", "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no"}, extraArgs)
	s := &Server{Addr: loopback(port), URL: "redis://" + loopback(port), t: t, dir: dir}
	s.command = func() *exec.Cmd { return exec.Command(path, args...) }
	s.probe = func() error {
		_, err := s.tryCommand("PING")
		if err != nil && strings.Contains(err.Error(), "NOAUTH") { // it is up, then
			return nil
		}
		return err
	}
	s.Start()
	return s
}

// Command sends a command to a Redis server, and returns the strings and numbers
// in its reply.
func (s *Server) Command(words ...string) []string {
	s.t.Helper()
	reply, err := s.tryCommand(words...)
	if err != nil {
		s.t.Fatalf("testserver: %q on %s: %v", words, s.Addr, err)
	}
	return reply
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
