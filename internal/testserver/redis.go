package testserver

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

var redisServer = program{name: "redis-server", debian: "redis-server", env: "DSYNC_REDIS_SERVER"}

// Redis starts a Redis server without persistence. Extra arguments come last on
// its command line, so they override the defaults. DSYNC_REDIS_SERVER names an
// executable to run in place of redis-server, such as Valkey's.
func Redis(t T, extraArgs ...string) *Server {
	t.Helper()
	path, port := redisServer.find(t), FreePort(t)
	addr := loopback(port)
	args := append([]string{
		"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no",
	}, extraArgs...)
	s := &Server{
		Addr:    addr,
		URL:     "redis://" + addr,
		t:       t,
		dir:     t.TempDir(),
		command: func() *exec.Cmd { return exec.Command(path, args...) },
		probe:   func() error { return pingRedis(addr, time.Second) },
	}
	s.Start()
	return s
}

func pingRedis(addr string, timeout time.Duration) error {
	conn, err := net.DialTimeout("tcp", addr, timeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return err
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return err
	}
	// A server that asks for a password is up too.
	if !strings.HasPrefix(reply, "+PONG") && !strings.HasPrefix(reply, "-NOAUTH") {
		return fmt.Errorf("PING got %q", reply)
	}
	return nil
}
