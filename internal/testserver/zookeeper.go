package testserver

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ZooKeeper starts a ZooKeeper server that grants session timeouts from 0.4 to
// 60 seconds and reaps empty containers five times a second. Extra lines come
// last in its configuration file, so they override the defaults.
func ZooKeeper(t T, extraConfig ...string) *Server {
	t.Helper()
	s := newZooKeeper(t, "org.apache.zookeeper.server.ZooKeeperServerMain", extraConfig)
	s.Start()
	return s
}

// ZooKeeperForLoad is like ZooKeeper, but tuned to run fast rather than to start
// fast, and it reaps containers once a minute as servers do by default.
func ZooKeeperForLoad(t T) *Server {
	t.Helper()
	s := newZooKeeper(t, "org.apache.zookeeper.server.ZooKeeperServerMain", []string{"tickTime=2000", "preAllocSize=65536"})
	quick := s.command
	s.command = func() *exec.Cmd {
		cmd := quick()
		cmd.Args = slices.DeleteFunc(cmd.Args, func(arg string) bool {
			return strings.HasPrefix(arg, "-XX:") || strings.HasPrefix(arg, "-Xmx") || strings.HasPrefix(arg, "-Dznode.")
		})
		return cmd
	}
	s.Start()
	return s
}

// ZooKeeperTLS is like ZooKeeper, but its Addr speaks only TLS and demands a
// client certificate. Its URL has no TLS parameters: add [Certs.Query].
func ZooKeeperTLS(t T, certs Certs, extraConfig ...string) *Server {
	t.Helper()
	port := FreePort(t)
	s := newZooKeeper(t, "org.apache.zookeeper.server.ZooKeeperServerMain", append([]string{
		"secureClientPortAddress=127.0.0.1", "secureClientPort=" + strconv.Itoa(port),
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location=" + filepath.ToSlash(certs.serverBundle), "ssl.keyStore.type=PEM",
		"ssl.trustStore.location=" + filepath.ToSlash(certs.CA), "ssl.trustStore.type=PEM",
	}, extraConfig...))
	s.Addr, s.URL = loopback(port), "zk://"+loopback(port)
	plainProbe := s.probe
	s.probe = func() error {
		if err := plainProbe(); err != nil {
			return err
		}
		conn, err := net.DialTimeout("tcp", s.Addr, time.Second) // bound after the plain port
		if err != nil {
			return err
		}
		return conn.Close()
	}
	s.Start()
	return s
}

// newZooKeeper returns a server that has not been started.
func newZooKeeper(t T, mainClass string, extraConfig []string) *Server {
	t.Helper()
	java := Java(t, ZooKeeperLibrary,
		"-Dznode.container.checkIntervalMs=200", "-Dznode.container.maxPerMinute=1000000",
		"-Dzookeeper.jmx.log4j.disable=true", mainClass, "zoo.cfg")
	dir, port := t.TempDir(), FreePort(t)
	addr := loopback(port)
	config := append([]string{
		"dataDir=" + filepath.ToSlash(dir), "clientPortAddress=127.0.0.1", "clientPort=" + strconv.Itoa(port),
		"tickTime=200", "maxSessionTimeout=60000", "maxClientCnxns=0",
		"admin.enableServer=false", "4lw.commands.whitelist=*",
		"preAllocSize=4096", // in KiB; the default is 64 MiB
	}, extraConfig...)
	writeFile(t, filepath.Join(dir, "zoo.cfg"), []byte(strings.Join(config, "\n")+"\n"))
	return &Server{
		Addr:    addr,
		URL:     "zk://" + addr,
		t:       t,
		dir:     dir,
		command: func() *exec.Cmd { return exec.Command(java.Path, java.Args[1:]...) },
		probe: func() error {
			reply, err := fourLetters(addr, "srvr")
			if err == nil && !strings.Contains(reply, "Mode: ") {
				err = fmt.Errorf("srvr got %q", reply)
			}
			return err
		},
		metrics: func() (string, error) { return fourLetters(addr, "mntr") },
	}
}

// fourLetters returns the answer to one of ZooKeeper's monitoring commands.
func fourLetters(addr, word string) (string, error) {
	const timeout = 2 * time.Second
	conn, err := net.DialTimeout("tcp", addr, timeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

func writeFile(t T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatalf("testserver: %v", err)
	}
}
