package testserver

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
)

// ZooKeeperCluster starts three ZooKeeper servers, each as [ZooKeeper] would.
// They give up on a silent peer after two seconds.
func ZooKeeperCluster(t T, extraConfig ...string) *Cluster {
	t.Helper()
	c := newCluster(t, func(metrics string) bool { return strings.Contains(metrics, "zk_server_state\tleader\n") })

	type addrs struct{ quorum, election string }
	var bound, inbound [clusterSize]addrs
	for i, link := range c.links {
		bound[i] = addrs{loopback(FreePort(t)), loopback(FreePort(t))}
		inbound[i] = addrs{link.Route(bound[i].quorum), link.Route(serveElectionRelay(t, bound[i].election))}
	}
	for i, link := range c.links {
		config := []string{"initLimit=25", "syncLimit=10"}
		for j := range clusterSize {
			peer := bound[j]
			if j != i {
				peer = addrs{link.Route(inbound[j].quorum), link.Route(inbound[j].election)}
			}
			config = append(config, fmt.Sprintf("server.%d=%s%s", j+1, peer.quorum, strings.TrimPrefix(peer.election, "127.0.0.1")))
		}
		s := newZooKeeper(t, "org.apache.zookeeper.server.quorum.QuorumPeerMain", append(config, extraConfig...))
		writeFile(t, filepath.Join(s.dir, "myid"), fmt.Append(nil, i+1))
		c.Servers = append(c.Servers, s)
	}
	c.start("zk")
	return c
}

// serveElectionRelay returns the address of a relay to a server's election
// port. A caller's greeting names the port it really listens on, and the server
// would call back there, around the links. The relay turns the greeting into its
// older form, the caller's ID alone, which the server looks up in its own
// configuration.
func serveElectionRelay(t T, addr string) string {
	t.Helper()
	listener := listen(t)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go relayElection(caller, addr)
		}
	}()
	return listener.Addr().String()
}

// relayElection returns when either end hangs up.
func relayElection(caller net.Conn, addr string) {
	defer caller.Close()
	var greeting struct {
		Version, ID int64
		AddrLen     int32
	}
	if binary.Read(caller, binary.BigEndian, &greeting) != nil {
		return
	}
	if _, err := io.CopyN(io.Discard, caller, int64(greeting.AddrLen)); err != nil {
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	if binary.Write(server, binary.BigEndian, greeting.ID) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(caller, server)
		caller.Close()
	}()
	_, _ = io.Copy(server, caller)
}
