package testserver

import (
	"strings"
	"time"

	"github.com/dsync-go/dsync/internal/faultproxy"
)

// A Pair is a SQL primary and a replica that its commits wait for, behind one address.
// Like a Server's, its methods report failure through Fatalf and are not safe for
// concurrent use.
type Pair struct {
	Primary, Replica *Database
	URL              string           // for dsync.Open; leads to the primary of the moment
	Replication      *faultproxy.Link // the replica reaches the primary through it

	name  *faultproxy.Link // carries the clients' traffic
	first string           // the address of the first primary, which name moves
	roles Roles
}

// Roles says how one kind of server changes its role.
type Roles struct {
	// Promote makes a replica the primary, with all that it has received.
	Promote func(replica *Database)

	// Follow returns a replica of the primary at addr. It may reuse old, which is the
	// previous primary and has been killed, or is nil at first.
	Follow func(addr string, old *Database) *Database
}

// NewPair gives a running primary a replica.
func NewPair(t T, primary *Database, roles Roles) *Pair {
	t.Helper()
	p := &Pair{Primary: primary, Replication: faultproxy.New(), name: faultproxy.New(), first: primary.Addr, roles: roles}
	t.Cleanup(p.Replication.Close)
	t.Cleanup(p.name.Close)
	p.URL = strings.Replace(primary.URL, primary.Addr, p.name.Route(primary.Addr), 1)
	p.Replica = roles.Follow(p.Replication.Route(primary.Addr), nil)
	return p
}

// Failover kills the primary, promotes the replica, and gives that a replica of its own.
// Replication stalls for lag before the kill, so the last writes never reach the replica.
func (p *Pair) Failover(lag time.Duration) {
	old := p.Primary
	p.Replication.Drop()
	time.Sleep(lag)
	old.Kill()
	p.Replication.Cut()
	p.Primary = p.Replica
	p.roles.Promote(p.Primary)
	p.Replication.Heal()
	p.name.Move(p.first, p.Primary.Addr)
	p.Replica = p.roles.Follow(p.Replication.Route(p.Primary.Addr), old)
}
